description: TinyFireNet behind the corrected gate; Raspberry Pi 3, TFLite INT8
extends: [base/pi3, base/landsat]
model: tinyfirenet
sensor: {block_lines: 8}  # leaves room for the network in 64 MiB
thresholds:
  scar_confidence_percent: {value: 35, source: measured, range: [1, 100]}  # one window sees less of a scar than sixteen
  water_ndwi: {value: 0.10, source: published, range: [-0.2, 0.5]}
  water_swir2: {value: 0.04, source: assumed, range: [0.0, 0.2]}
  cold_tir_k: {value: 270, source: assumed, range: [230, 300]}
  scar_nbr: {value: -0.10, source: published, range: [-0.3, 0.5]}
  scar_bright_nir: {value: 0.3, source: measured, range: [0.1, 1.0]}
  scar_char_nbr: {value: 0.2, source: measured, range: [-0.3, 0.5]}  # fresh char is dark in every band
  scar_char_nir: {value: 0.14, source: measured, range: [0.0, 0.4]}
  scar_soil_swir1_per_swir2: {value: 1.4, source: measured, range: [1.0, 3.0]}
gates:
  fire:
    window_step: 4  # one window over each pixel, where the paper has sixteen
    steps:
      - {name: fire evidence, action: require, evidence: true}
  scar:
    window_step: 4
    cell: 8  # so that speckle wants no window
    min_pixels: 32
    steps:
      - {name: water, action: veto, any: [[swir2 < water_swir2, "index(green, nir) > water_ndwi"]]}
      - {name: cold, action: veto, any: [[tir < cold_tir_k]]}
      - name: burn ratio
        action: require
        any:
          - ["index(nir, swir2) < scar_nbr"]
          - [nir < scar_char_nir, "index(nir, swir2) < scar_char_nbr"]
      - {name: bright ground, action: veto, any: [[nir > scar_bright_nir]]}
      - {name: soil and dry grass, action: veto, any: [[swir1 > scar_soil_swir1_per_swir2 * swir2]]}
