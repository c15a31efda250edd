# Nine small satellites watch five regions with a 200 m mid-wave imager, and send their alerts through a relay.
# The number, the pixel and the board follow the DenseMAE paper. Every other figure is assumed.
# docs/mission.md describes the keys.
name: Example constellation
profile: xavier-mwir
settings: {sensor.pixel_size_m: 200, sensor.swath_km: 400, sensor.optional_bands: []}
start: 2026-08-01T00:00:00Z
hours: 48
orbit: {altitude_km: 550, local_time_h: 15}
constellation: {satellites: 9, planes: 3, phasing: 1}
relay: {rate_bps: 2400, delay_s: 30}
stations:
  Svalbard: {latitude: 78.23, longitude: 15.41}
imaging:
  regions:
    California: {west: -124, south: 34, east: -118, north: 42}
    British Columbia: {west: -128, south: 49, east: -118, north: 57}
    Iberia: {west: -9, south: 37, east: 0, north: 43}
    Greece: {west: 20.5, south: 37, east: 24.5, north: 41}
    New South Wales: {west: 146, south: -37, east: 152, north: -30}
fires: {cloud_share: 0.2, spread_m_min: 3, temperature_k: 800}
pool: {simulated: 1}
power: {solar_w: 25, battery_wh: 40, bus_w: 5, sensor_w: 8, radio_w: 6}
storage_gib: 8
