description: The 4-feature MLP on MASTER's or GOES's bands; Raspberry Pi 3, TFLite INT8
extends: base/pi3
model: master-mlp
sensor: {required_bands: [t4, t11], optional_bands: [swir]}
design_load: {width: 716, lines: 2736, line_rate_hz: 25, candidate_share: 0.05}
thresholds:
  fire_difference_k: {value: 4, source: assumed, range: [0.0, 30.0]}
gates:
  fire:
    steps:
      - {name: warmer at 4 um, action: require, any: [[t4 - t11 > fire_difference_k]]}
