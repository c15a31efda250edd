# What is fire on calibrated 4 and 11 um bands: whatever a network says, if none answers, and for a likely alert.
alerts: {likely_large_pixels: 5, likely_percent: 80, likely_clear_pixels: 0}
thresholds:
  certain_t4_k: {value: 360, source: assumed, range: [320, 500]}
  saturated_t4_k: {value: 320, source: assumed, range: [280, 500]}  # plain ground reaches a lower ceiling
  hot_t4_k: {value: 345, source: assumed, range: [300, 500]}  # glint on a lake reaches 340 K
  hot_difference_k: {value: 32, source: assumed, range: [5, 100]}  # bright sand at noon nears 30 K
  extreme_t4_k: {value: 440, source: assumed, range: [340, 1000]}
  glint_swir_per_k: {value: 0.5, source: assumed, range: [0, 100]}  # above 345 K; a flame adds under half of this
  glint_swir: {value: 16, source: assumed, range: [1, 1000]}  # W/m2/sr/um; glint that reads 345 K is brighter
  glint_t11_rise_k: {value: 3, source: assumed, range: [0, 100]}
  night_t4_k: {value: 310, source: assumed, range: [280, 500]}
  night_difference_k: {value: 10, source: published, range: [0, 100]}  # Schroeder 2014
  evidence_t4_k: {value: 325, source: published, range: [290, 500]}  # Schroeder 2014
  warm_t4_k: {value: 312, source: measured, range: [200, 500]}
  evidence_t11_k: {value: 280, source: measured, range: [200, 330]}  # under this, a sunlit peak is cloud
  evidence_rise_k: {value: 8, source: measured, range: [1, 100]}
  likely_t4_k: {value: 330, source: assumed, range: [250, 500]}  # a particle hit adds up to 30 K
gates:
  certain:
    steps:
      - name: hotter than any ground
        action: require
        any:
          - [t4 > certain_t4_k, swir < glint_swir + glint_swir_per_k * (t4 - hot_t4_k)]
          - [t4 > extreme_t4_k]
          - [saturated(t4), t4 > saturated_t4_k]
          - [t4 > hot_t4_k, t4 - t11 > hot_difference_k, swir < glint_swir]
      - {name: hot at night, action: admit, when: night, any: [[t4 > night_t4_k, t4 - t11 > night_difference_k]]}
  evidence:
    steps:
      - name: probably fire
        action: require
        any:
          - [t4 > evidence_t4_k]
          - [contrast(t4) > evidence_rise_k, contrast(t4 - t11) > evidence_rise_k, t4 > warm_t4_k, t11 > evidence_t11_k]
      - name: a peak at night
        action: admit
        when: night
        any: [[contrast(t4) > evidence_rise_k, contrast(t4 - t11) > evidence_rise_k]]
  likely:
    steps:
      - {name: too strong for a particle hit, action: require, any: [[t4 > likely_t4_k]]}
      - name: glint  # far brighter at 2.2 um than such a fire would be, and no warmer at 11 um
        action: veto
        when: day
        any:
          - - swir > glint_swir
            - swir > glint_swir + glint_swir_per_k * (t4 - hot_t4_k)
            - t4 < extreme_t4_k
            - peak(-t11) > -glint_t11_rise_k
