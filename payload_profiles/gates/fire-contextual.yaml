# Fire candidates: faint fire that no veto removes, and all strong evidence whatever the vetoes say.
# Sunlit land moves swir1 and swir2 together; a flame raises swir2 four to thirty times more.
thresholds:
  point_swir1_weight: {value: 0.9, source: measured, range: [0.0, 1.5]}
  point_rise: {value: 0.05, source: measured, range: [0.01, 0.5]}
  point_red_weight: {value: 0.8, source: measured, range: [0.0, 1.5]}
  point_rise_without_swir1: {value: 0.06, source: measured, range: [0.01, 0.5]}
  sheet_swir2_per_swir1: {value: 1.15, source: measured, range: [0.8, 3.0]}
  sheet_excess: {value: 0.05, source: measured, range: [0.01, 1.0]}
  front_swir2_per_swir1: {value: 1.05, source: measured, range: [0.8, 3.0]}
  front_rise: {value: 0.04, source: measured, range: [0.01, 0.5]}
  warm_tir_k: {value: 320, source: assumed, range: [280, 500]}
  warm_rise_k: {value: 1.5, source: measured, range: [0.1, 50]}  # over the next pixels, in a band of 100 m
  water_swir2: {value: 0.1, source: assumed, range: [0.0, 1.0]}  # smoke over a scar has the NDWI of water
  cloud_swir1: {value: 0.3, source: assumed, range: [0.0, 1.0]}  # smoke is darker
  smoke_blue: {value: 0.48, source: assumed, range: [0.2, 2.0]}  # ice cloud is brighter
  water_ndwi: {value: 0.10, source: published, range: [0.0, 1.0]}
  water_green: {value: 0.03, source: assumed, range: [0.0, 0.2]}  # at night NDWI is only noise
  built_up_ndbi: {value: 0.05, source: published, range: [0.0, 1.0]}
  built_up_blue: {value: 0.25, source: assumed, range: [0.1, 1.0]}  # NDBI alone also takes dry grass
  cold_tir_k: {value: 250, source: assumed, range: [100, 300]}  # the published 290 K also takes most nights
  certain_swir2: {value: 0.5, source: published, range: [0.3, 10.0]}  # Schroeder 2016
  certain_swir2_per_nir: {value: 1.8, source: published, range: [1.0, 10.0]}  # Schroeder 2016
  certain_swir2_per_swir1: {value: 1.4, source: published, range: [1.0, 10.0]}  # Murphy 2016
  certain_red_per_swir2: {value: 0.53, source: published, range: [0.0, 1.0]}  # Kumar and Roy 2018
  certain_red_bias: {value: 0.214, source: published, range: [0.0, 1.0]}  # Kumar and Roy 2018
  certain_blazing: {value: 0.9, source: assumed, range: [0.5, 10.0]}
  certain_blazing_red_per_swir2: {value: 0.19, source: measured, range: [0.0, 1.0]}
  certain_tir_k: {value: 360, source: assumed, range: [320, 500]}
  certain_char_red: {value: 0.15, source: assumed, range: [0.0, 1.0]}  # deserts are brighter
  certain_rise_k: {value: 22, source: measured, range: [5, 200]}  # sunlit ground reaches 10 K
  certain_roof_red_step: {value: 0.05, source: assumed, range: [0.0, 1.0]}
  certain_cloud_red_step: {value: 0.18, source: assumed, range: [0.0, 1.0]}
  glint_red_rise: {value: 0.1, source: measured, range: [0.0, 1.0]}  # a flame adds nothing to red
  likely_rise: {value: 0.2, source: measured, range: [0.0, 2.0]}
  likely_swir1_per_swir2: {value: 0.04, source: assumed, range: [0.0, 0.5]}  # that of a flame at about 650 K
  likely_swir1_rise: {value: 0.005, source: assumed, range: [-1.0, 1.0]}
  likely_roof_swir1: {value: 0.4, source: measured, range: [0.1, 10.0]}
  likely_roof_swir2_per_swir1: {value: 1.9, source: measured, range: [1.0, 10.0]}
alerts:
  likely_large_pixels: 9
  likely_percent: 93
  likely_clear_pixels: 3
gates:
  likely:  # a small fire must be bright, and show in swir1 at the same place, as an aircraft does not
    reach: 2
    steps:
      - name: plain in both bands
        action: require
        any:
          - [contrast(swir2) > likely_rise, contrast(swir1 - likely_swir1_per_swir2 * swir2) > likely_swir1_rise]
      - name: hot roof  # it can pass the `certain` gate; a fire this bright also has cooler pixels beside it
        action: veto
        any: [[swir1 > likely_roof_swir1, swir2 < likely_roof_swir2_per_swir1 * swir1]]
      - {name: glint, action: veto, any: [[contrast(red) > glint_red_rise]]}
  certain:  # the network may not reject a fire this hot, whatever its shape
    reach: 5
    steps:
      - name: unmistakable fire
        action: require
        any:
          - - swir2 > certain_swir2
            - swir2 > certain_swir2_per_nir * nir
            - swir2 > certain_swir2_per_swir1 * swir1
            - red < certain_red_per_swir2 * swir2 - certain_red_bias  # a roof is bright in red too
            - peak(-red) > -glint_red_rise
          - [swir2 > certain_blazing, swir1 > certain_blazing, red < certain_blazing_red_per_swir2 * swir2]
      - name: smouldering  # too cool to glow in swir2, but hotter than the sun makes any ground
        action: admit
        any:
          - [tir > certain_tir_k]
          - [tir > evidence_tir_k, red < certain_char_red]
          - - tir > warm_tir_k
            - contrast(tir) > certain_rise_k
            - peak(-red) > -certain_roof_red_step  # not a roof, nor sand between water or crops
            - peak(red) > -certain_cloud_red_step  # not a gap in cold cloud
  fire:
    reach: 1
    steps:
      - name: faint fire
        action: require
        any:
          - [peak(swir2 - point_swir1_weight * swir1) > point_rise]
          - [missing(swir1), peak(swir2 - point_red_weight * red) > point_rise_without_swir1]
          - [swir2 > sheet_swir2_per_swir1 * swir1 + sheet_excess]
          - [swir2 > front_swir2_per_swir1 * swir1, contrast(swir2 - point_swir1_weight * swir1) > front_rise]
      - name: water
        action: veto
        any: [["index(green, nir) > water_ndwi", green > water_green, swir2 < water_swir2]]
      - name: built-up
        action: veto
        any: [[blue > built_up_blue, "index(swir1, nir) > built_up_ndbi", red > blue]]  # smoke is bluer
      - name: cloud edge  # the bands see a cloud from slightly different angles
        action: veto
        any: [[blue > cloud_blue, swir1 > cloud_swir1], [blue > cloud_blue, missing(swir1)], [blue > smoke_blue]]
      - name: cold
        action: veto
        any: [[tir < cold_tir_k]]
      - {name: warm at 11 um, action: admit, any: [[tir > warm_tir_k, contrast(tir) > warm_rise_k]]}
      - {name: fire evidence, action: admit, evidence: true}
