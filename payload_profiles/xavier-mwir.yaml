extends: [base/xavier, gates/thermal-cloud]
description: EmberNet on one uncalibrated MWIR band, on a Jetson Xavier NX
model: embernet-mwir
sensor:
  required_bands: [mwir]
  optional_bands: [t4, t11]  # only the gates read these: the same band in kelvin, and 11 um for cloud
  self_calibrate: [mwir]
  block_lines: 192
design_load: {width: 2048, lines: 8192, line_rate_hz: 36, candidate_share: 0.002}  # 200 m pixels from low orbit
alerts: {likely_large_pixels: 5, likely_percent: 80, likely_clear_pixels: 0}
thresholds:  # in each block's robust deviations, or in kelvin
  point_rise: {value: 3.5, source: assumed, range: [1, 50]}
  front_rise: {value: 6, source: assumed, range: [1, 100]}
  front_level: {value: -10, source: assumed, range: [-60, 60]}
  area_level: {value: 50, source: assumed, range: [10, 1000]}
  certain_level: {value: 60, source: measured, range: [10, 10000]}  # real ground and cloud reach 44
  certain_t4_k: {value: 360, source: assumed, range: [320, 500]}
  hot_level: {value: 15, source: measured, range: [1, 10000]}
  hot_t4_k: {value: 340, source: assumed, range: [300, 500]}
  night_t4_k: {value: 320, source: published, range: [290, 500]}  # Schroeder 2014
  ground_t4_k: {value: 325, source: published, range: [250, 500]}  # Schroeder 2014
  evidence_level: {value: 50, source: measured, range: [10, 10000]}
  evidence_rise: {value: 6, source: measured, range: [1, 1000]}
  evidence_t4_k: {value: 310, source: measured, range: [200, 500]}
  evidence_t11_k: {value: 280, source: measured, range: [200, 330]}  # under this, a sunlit peak is cloud
  night_evidence_t4_k: {value: 280, source: assumed, range: [200, 500]}
  likely_level: {value: 200, source: assumed, range: [1, 10000]}
  likely_t4_k: {value: 330, source: assumed, range: [250, 500]}  # a particle hit adds up to 30 K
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
          - [t4 > hot_t4_k]
      - {name: hot at night, action: admit, when: night, any: [[t4 > night_t4_k]]}
  certain:  # the network takes an even hot area for glint, and a dense cluster for sunlit cloud
    steps:
      - name: hotter than any ground
        action: require
        any:
          - [mwir > certain_level, t4 > ground_t4_k]  # the second test is waived for uncalibrated counts
          - [t4 > hot_t4_k, mwir > hot_level]
          - [t4 > certain_t4_k]
      - {name: hot at night, action: admit, when: night, any: [[t4 > night_t4_k]]}
  evidence:
    steps:
      - name: far above its surroundings
        action: require
        any:
          - [peak(mwir) > evidence_rise, t4 > evidence_t4_k, t11 > evidence_t11_k]
          - [contrast(mwir) > 1.5 * evidence_rise, mwir > evidence_rise, t4 > evidence_t4_k, t11 > evidence_t11_k]
          - [mwir > evidence_level]
          - [t4 > ground_t4_k]
      - {name: a peak at night, action: admit, when: night, any: [[peak(mwir) > evidence_rise, t4 > night_evidence_t4_k]]}
  likely:
    steps:
      - name: too strong for a particle hit
        action: require
        any:
          - [t4 > likely_t4_k]
          - [missing(t4), mwir > likely_level]
