# Scar candidates: each 16 x 16 cell in which two of the 16 sampled pixels look burnt. The network judges all of it.
thresholds:
  scar_nbr: {value: -0.03, source: measured, range: [-0.3, 0.5]}
  scar_char_nbr: {value: 0.15, source: measured, range: [-0.3, 0.5]}  # fresh char is dark in every band
  scar_char_nir: {value: 0.14, source: measured, range: [0.0, 0.4]}
  scar_water_swir2: {value: 0.05, source: measured, range: [0.0, 0.2]}
  scar_soil_swir1_per_swir2: {value: 1.24, source: measured, range: [1.0, 3.0]}
  scar_bright_nir: {value: 0.3, source: measured, range: [0.1, 1.0]}
alerts:
  scar_min_pixels: 48
  scar_peak_percent: 95
gates:
  scar:
    cell: 16
    sample: 4
    min_pixels: 32
    steps:
      - name: burn ratio
        action: require
        any:
          - ["index(nir, swir2) < scar_nbr"]
          - [nir < scar_char_nir, "index(nir, swir2) < scar_char_nbr"]
      - {name: bright ground, action: veto, any: [[nir > scar_bright_nir]]}
      - {name: water, action: veto, any: [[swir2 < scar_water_swir2]]}
      - {name: soil and dry grass, action: veto, any: [[swir1 > scar_soil_swir1_per_swir2 * swir2]]}
