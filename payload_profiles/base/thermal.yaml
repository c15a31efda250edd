# The two-band detector, on either board.
extends: [gates/thermal-cloud, gates/thermal-hot]
model: embernet-thermal
sensor: {required_bands: [t4, t11], optional_bands: [swir], block_lines: 32}
design_load: {width: 3200, lines: 8192, line_rate_hz: 18, candidate_share: 0.002}  # half of VIIRS's swath
thresholds:
  fire_t4_k: {value: 276, source: assumed, range: [220, 330]}
  fire_difference_k: {value: 4, source: assumed, range: [-10, 30]}
  point_rise_k: {value: 4, source: assumed, range: [0.5, 30]}
  front_rise_k: {value: 9, source: assumed, range: [1, 50]}
  day_t4_k: {value: 296, source: measured, range: [220, 330]}
  day_point_rise_k: {value: 7.5, source: measured, range: [0.5, 30]}
  area_t4_k: {value: 322, source: assumed, range: [280, 400]}
  area_difference_k: {value: 22, source: assumed, range: [0, 60]}
  sunlit_t4_k: {value: 305, source: assumed, range: [220, 400]}  # even a low sun takes a cloud's side near this
  cumulus_t4_k: {value: 318, source: assumed, range: [220, 400]}
  cumulus_fall_k: {value: 1, source: assumed, range: [-10, 30]}
gates:
  fire:
    reach: 2
    steps:
      - name: warmer at 4 um
        action: require
        any:
          - [peak(t4) > point_rise_k, peak(t4 - t11) > point_rise_k, t4 > fire_t4_k, t4 - t11 > fire_difference_k]
          - [contrast(t4) > front_rise_k, contrast(t4 - t11) > front_rise_k, t4 > fire_t4_k, t4 - t11 > fire_difference_k]
          - [t4 > area_t4_k, t4 - t11 > area_difference_k]
      - name: brighter than sunlit clutter
        action: require
        when: day
        any:
          - [t4 > day_t4_k, peak(t4) > day_point_rise_k]
          - [t4 > day_t4_k + 10, contrast(t4) > 2 * day_point_rise_k]
          - [t4 > area_t4_k]
      - name: sunlit cumulus  # the cloud gate marks these pixels as not examined
        action: veto
        when: day
        any:
          - [t11 < evidence_t11_k, t4 < sunlit_t4_k, t4 - t11 > sunlit_cloud_difference_k]
          - - t11 < evidence_t11_k
            - t4 < cumulus_t4_k
            - t4 - t11 > sunlit_cloud_difference_k
            - contrast(-t11) > cumulus_fall_k  # a fire cannot cool its pixel at 11 um
      - {name: hot at night, action: admit, when: night, any: [[t4 > night_t4_k, t4 - t11 > night_difference_k]]}
      - name: hotter than any ground  # a large fire can saturate T4, and so leave no difference
        action: admit
        any: [[t4 > certain_t4_k], [saturated(t4), t4 > saturated_t4_k]]
