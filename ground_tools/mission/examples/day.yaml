# A small spacecraft watches fire-prone regions with a 30 km Landsat-like imager and a Raspberry Pi 3.
# Every figure is assumed. docs/mission.md describes the keys.
name: Example day
profile: pi3-landsat
settings: {sensor.pixel_size_m: 30, sensor.swath_km: 30}
start: 2026-08-01T00:00:00Z
hours: 24
orbit: {altitude_km: 600, local_time_h: 10.5}
stations:
  Kiruna: {latitude: 67.86, longitude: 20.96, rate_bps: 9600}
imaging:
  pass_s: 4.4  # a square scene
  max_off_nadir_deg: 45
  pointing_error_deg: 0.02
  targets:
    Alaska: {latitude: 64.5, longitude: -150}
    Yukon: {latitude: 62.5, longitude: -136}
    Great Slave: {latitude: 61.5, longitude: -117}
    British Columbia: {latitude: 52.5, longitude: -123}
    Manitoba: {latitude: 55.5, longitude: -99}
    Quebec: {latitude: 51, longitude: -74}
    Idaho: {latitude: 45, longitude: -115}
    Sierra Nevada: {latitude: 39.5, longitude: -121}
    New Mexico: {latitude: 34, longitude: -108}
    Durango: {latitude: 24, longitude: -105}
    Peten: {latitude: 17, longitude: -90}
    Llanos: {latitude: 6, longitude: -69}
    Para: {latitude: -6, longitude: -52}
    Rondonia: {latitude: -10, longitude: -63}
    Cerrado: {latitude: -13, longitude: -46}
    Pantanal: {latitude: -18, longitude: -57}
    Gran Chaco: {latitude: -25, longitude: -61}
    Biobio: {latitude: -37.5, longitude: -72}
    Portugal: {latitude: 40, longitude: -8}
    Greece: {latitude: 39.5, longitude: 21.8}
    Anatolia: {latitude: 37.5, longitude: 30}
    Sweden: {latitude: 62, longitude: 15}
    Guinea: {latitude: 10.5, longitude: -11}
    Ubangi: {latitude: 7, longitude: 22}
    South Sudan: {latitude: 8, longitude: 30}
    Angola: {latitude: -12, longitude: 18}
    Zambia: {latitude: -13, longitude: 29}
    Highveld: {latitude: -26, longitude: 29}
    Madagascar: {latitude: -19, longitude: 46}
    Kazakh Steppe: {latitude: 49, longitude: 66}
    Krasnoyarsk: {latitude: 59, longitude: 96}
    Yakutia: {latitude: 63, longitude: 127}
    Amur: {latitude: 52, longitude: 129}
    Punjab: {latitude: 30.5, longitude: 75.5}
    Shan: {latitude: 21, longitude: 98}
    Sumatra: {latitude: -2.5, longitude: 103.5}
    Kalimantan: {latitude: -2, longitude: 113.5}
    Top End: {latitude: -14, longitude: 132}
    Kimberley: {latitude: -17, longitude: 126}
    New South Wales: {latitude: -33, longitude: 149.5}
fires: {hours: 6, cloud_share: 0.2}  # they start early, since one satellite takes most of a day to come round
pool: {simulated: 2}
power: {solar_w: 12, battery_wh: 20, bus_w: 4, sensor_w: 8, radio_w: 6}
storage_gib: 8
