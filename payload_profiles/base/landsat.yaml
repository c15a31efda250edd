sensor:
  required_bands: [blue, green, red, nir, swir2]
  optional_bands: [swir1, tir]
  fold_bands: [swir1, swir2]
design_load: {width: 7601, lines: 7801, line_rate_hz: 236, candidate_share: 0.002}
alerts:
  scar_min_pixels: 9
thresholds:
  cloud_blue: {value: 0.35, source: assumed, range: [0.2, 1.0]}
  cloud_nir: {value: 0.35, source: assumed, range: [0.2, 1.0]}
  cloud_swir2: {value: 0.12, source: assumed, range: [0.0, 0.5]}  # snow is darker
  cloud_tir_k: {value: 300, source: assumed, range: [250, 330]}
  cloud_cold_k: {value: 256, source: assumed, range: [200, 290]}
  cloud_night_k: {value: 270, source: assumed, range: [200, 300]}  # winter ground is cold too: that is the safe error
  sunlit_swir2_per_blue: {value: 1.5, source: measured, range: [0.0, 10.0]}  # these three say why a pixel may saturate
  sunlit_swir1_per_swir2: {value: 1.08, source: measured, range: [1.0, 10.0]}
  sunlit_nir: {value: 0.15, source: assumed, range: [0.0, 1.0]}
  evidence_swir2: {value: 0.15, source: measured, range: [0.02, 0.5]}
  evidence_swir2_per_nir: {value: 1.15, source: measured, range: [0.8, 3.0]}
  evidence_swir2_per_swir1: {value: 1.1, source: measured, range: [0.7, 2.0]}  # a fresh scar is near 1
  evidence_swir1: {value: 0.45, source: measured, range: [0.2, 1.0]}
  evidence_swir1_per_nir: {value: 1.6, source: measured, range: [1.0, 3.0]}
  evidence_bright_swir2: {value: 0.35, source: measured, range: [0.1, 1.0]}
  evidence_blazing_swir2: {value: 0.9, source: assumed, range: [0.5, 10.0]}
  evidence_blazing_per_blue: {value: 2.0, source: assumed, range: [1.0, 10.0]}
  evidence_tir_k: {value: 345, source: assumed, range: [310, 500]}  # only the hottest deserts come near
gates:
  cloud:
    steps:
      - name: opaque cloud
        action: require
        any:
          - [blue > cloud_blue, nir > cloud_nir, swir2 > cloud_swir2, tir < cloud_tir_k]
          - [tir < cloud_cold_k]
          - [saturated(swir2), swir2 < sunlit_swir2_per_blue * blue]
          - [swir1 > sunlit_swir1_per_swir2 * swir2, saturated(swir2), swir2 < evidence_blazing_swir2]  # or bright ground
      - {name: cloud at night, action: admit, when: night, any: [[tir < cloud_night_k]]}
  evidence:
    steps:
      - name: fire evidence
        action: require
        any:
          - [swir2 > evidence_swir2, swir2 > evidence_swir2_per_swir1 * swir1, swir2 > evidence_swir2_per_nir * nir]
          - [swir1 > evidence_swir1, swir1 > evidence_swir1_per_nir * nir]
          - [swir2 > evidence_bright_swir2, swir2 > swir1, swir2 > nir]
          - [swir2 > evidence_blazing_swir2, swir2 > evidence_blazing_per_blue * blue]  # NIR glows too
          - - saturated(swir2)  # and sunlight does not explain it, as it does where the cloud gate takes the pixel
            - swir2 > 0.99 * sunlit_swir2_per_blue * blue
            - swir1 < 1.01 * sunlit_swir1_per_swir2 * swir2
          - [saturated(swir2), swir2 > 0.99 * evidence_blazing_swir2, swir2 > 0.99 * sunlit_swir2_per_blue * blue]
          - [saturated(swir2), nir < sunlit_nir]
          - [tir > evidence_tir_k]
