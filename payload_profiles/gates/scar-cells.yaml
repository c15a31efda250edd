thresholds:
  scar_nbr: {value: 0.15, source: measured, range: [-0.3, 0.5]}
  scar_water_swir2: {value: 0.04, source: assumed, range: [0.0, 0.2]}
gates:
  scar:
    cell: 16
    sample: 2
    min_pixels: 16
    steps:
      - {name: water, action: veto, any: [[swir2 < scar_water_swir2]]}
      - {name: burn ratio, action: require, any: [["index(nir, swir2) < scar_nbr"]]}
