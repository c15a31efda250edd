description: TinyFireNet behind the corrected gate; Raspberry Pi 3, TFLite INT8
extends: [base/pi3, base/landsat]
model: tinyfirenet
thresholds:
  water_ndwi: {value: 0.10, source: published, range: [-0.2, 0.5]}
  water_swir2: {value: 0.04, source: assumed, range: [0.0, 0.2]}
  cold_tir_k: {value: 270, source: assumed, range: [230, 300]}
  scar_nbr: {value: 0.15, source: measured, range: [-0.3, 0.5]}
gates:
  fire:
    steps:
      - {name: fire evidence, action: require, evidence: true}
  scar:
    steps:
      - {name: water, action: veto, any: [[swir2 < water_swir2, "index(green, nir) > water_ndwi"]]}
      - {name: cold, action: veto, any: [[tir < cold_tir_k]]}
      - {name: burn ratio, action: require, any: [["index(nir, swir2) < scar_nbr"]]}
