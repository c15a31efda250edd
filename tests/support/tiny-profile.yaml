description: Simple gates for the tiny models of the tests
extends: [base/pi3, base/landsat]
model: tiny
budgets: {memory_mib: 100000}  # these flights share the test process
alerts: {scar_min_pixels: 1}
thresholds:
  hot: {value: 0.3, source: assumed, range: [0.0, 2.0]}
  dark: {value: 0.2, source: assumed}
gates:
  fire:
    steps:
      - {name: hot, action: require, any: [[swir2 > hot]]}
  scar:
    steps:
      - {name: dark, action: require, any: [[nir < dark]]}
