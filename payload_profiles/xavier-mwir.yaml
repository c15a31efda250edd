extends: base/xavier
description: EmberNet on one uncalibrated MWIR band, on a Jetson Xavier NX
model: embernet-mwir
sensor:
  required_bands: [mwir]
  self_calibrate: [mwir]
  block_lines: 192
design_load: {width: 2048, lines: 8192, line_rate_hz: 36, candidate_share: 0.002}  # 200 m pixels from low orbit
thresholds:  # in each block's robust deviations
  point_rise: {value: 3.5, source: assumed, range: [1, 50]}
  front_rise: {value: 6, source: assumed, range: [1, 100]}
  front_level: {value: -10, source: assumed, range: [-60, 60]}
  area_level: {value: 50, source: assumed, range: [10, 1000]}
  evidence_level: {value: 100, source: assumed, range: [10, 10000]}
gates:
  fire:
    reach: 2
    steps:
      - name: local contrast
        action: require
        any:
          - [peak(mwir) > point_rise]
          - [mwir > front_level, contrast(mwir) > front_rise]
          - [mwir > area_level]  # the inside of a large fire has no contrast
  evidence:
    steps:
      - name: far above the scene
        action: require
        any:
          - [mwir > evidence_level]
