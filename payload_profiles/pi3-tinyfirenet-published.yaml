description: TinyFireNet behind the gate as printed, for reproduction; it misses most real fire
extends: [base/pi3, base/landsat]
model: tinyfirenet
sensor: {block_lines: 8}  # leaves room for the network in 64 MiB
thresholds:
  water_ndwi: {value: 0.10, source: published}
  built_up_ndbi: {value: 0.05, source: published}
  built_up_nir: {value: 0.12, source: published}
  cold_tir_k: {value: 290, source: published}
  fire_swir2: {value: 0.25, source: published}
  fire_tir_k: {value: 312, source: published}
  scar_nbr: {value: -0.10, source: published}
gates:
  evidence: null
  fire:
    steps:
      - {name: water, action: veto, any: [["index(green, nir) > water_ndwi"]]}
      - {name: built-up, action: veto, any: [["index(swir1, nir) > built_up_ndbi", nir > built_up_nir]]}
      - {name: cold, action: veto, any: [[tir < cold_tir_k]]}
      - {name: fire, action: require, any: [[swir2 > fire_swir2, tir > fire_tir_k]]}
  scar:
    steps:
      - {name: water, action: veto, any: [["index(green, nir) > water_ndwi"]]}
      - {name: built-up, action: veto, any: [["index(swir1, nir) > built_up_ndbi", nir > built_up_nir]]}
      - {name: cold, action: veto, any: [[tir < cold_tir_k]]}
      - {name: burn ratio, action: require, any: [["index(nir, swir2) < scar_nbr"]]}
