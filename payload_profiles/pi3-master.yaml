description: The 4-feature MLP on MASTER's bands; Raspberry Pi 3, TFLite INT8
extends: [base/pi3, gates/thermal-cloud, gates/thermal-hot]
model: master-mlp
sensor: {required_bands: [t4, t11], optional_bands: [swir], block_lines: 64}
design_load: {width: 716, lines: 2736, line_rate_hz: 25, candidate_share: 0.05}
thresholds:
  fire_t4_k: {value: 285, source: assumed, range: [250, 330]}
  fire_difference_k: {value: 7, source: assumed, range: [0, 30]}
gates:
  fire:
    steps:
      - name: warmer at 4 um
        action: require
        any:
          - [t4 > fire_t4_k, t4 - t11 > fire_difference_k]
          - [t4 > certain_t4_k]  # a large fire can saturate T4, and so leave no difference
          - [saturated(t4), t4 > saturated_t4_k]
