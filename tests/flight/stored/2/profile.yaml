name: p
sensor:
  required_bands: [blue, green, red, nir, swir2]
  optional_bands: [swir1, tir]
  fold_bands: [swir1, swir2]
  self_calibrate: []
  block_lines: 16
  fire_deviations: 5.0
  pixel_size_m: null
  swath_km: null
  ground_speed_m_s: 7000.0
  bit_depth: null
  noise: null
  saturation: null
design_load: {width: 7601, lines: 7801, line_rate_hz: 236.0, candidate_share: 0.002}
model: tiny
backend: tflite
board: {name: pi3, cores: 4, idle_w: null, busy_w: null}
budgets: {memory_mib: 100000.0, inference_latency_ms: 60000.0, alert_latency_s: 600.0, processing_window_s: 5700.0, watchdog_ms: 120000.0,
  spool_mib: 1024.0, model_mib: 0.5, energy_wh: null, engine_mib: null, power_w: null}
responses:
  memory: {persistence: 1, action: stop}
  inference_latency: {persistence: 3, action: degrade}
  line_rate: {persistence: 2, action: degrade}
  alert_latency: {persistence: 1, action: degrade}
  processing_window: {persistence: 2, action: degrade}
  recovery_blocks: 8
  energy: {persistence: 2, action: degrade}
link:
  rate_bps: 1000000
  max_packet_bytes: 340
  spacecraft_id: 1
  epoch_posix_s: 0
  apids: {fire: 100, status: 101, marked: 102, scar: 103, map: 104, link: 105}
  nominal_contacts: {first_s: 2850.0, duration_s: 480.0, period_s: 5700.0}
  contacts: null
description: Simple gates for the tiny models of the tests
stand_in: null
source: {paced: false, buffer_lines: 10000000, line_rate_hz: null}
alerts: {event_lines: 32, scar_min_pixels: 1, scar_peak_percent: 0, glint_angle_deg: 15.0, hot_spots: null, likely_large_pixels: 6,
  likely_min_pixels: 2, likely_percent: 0, likely_clear_pixels: 2, chip_kib: 64.0}
thresholds:
  cloud_blue:
    value: 0.35
    source: assumed
    range: [0.2, 1.0]
  cloud_nir:
    value: 0.35
    source: assumed
    range: [0.2, 1.0]
  cloud_swir2:
    value: 0.12
    source: assumed
    range: [0.0, 0.5]
  cloud_tir_k:
    value: 300.0
    source: assumed
    range: [250.0, 330.0]
  cloud_cold_k:
    value: 256.0
    source: assumed
    range: [200.0, 290.0]
  cloud_night_k:
    value: 270.0
    source: assumed
    range: [200.0, 300.0]
  evidence_swir2:
    value: 0.15
    source: measured
    range: [0.02, 0.5]
  evidence_swir2_per_nir:
    value: 1.15
    source: measured
    range: [0.8, 3.0]
  evidence_swir2_per_swir1:
    value: 1.1
    source: measured
    range: [0.7, 2.0]
  evidence_swir1:
    value: 0.45
    source: measured
    range: [0.2, 1.0]
  evidence_swir1_per_nir:
    value: 1.6
    source: measured
    range: [1.0, 3.0]
  evidence_bright_swir2:
    value: 0.35
    source: measured
    range: [0.1, 1.0]
  evidence_blazing_swir2:
    value: 0.9
    source: assumed
    range: [0.5, 10.0]
  evidence_blazing_per_blue:
    value: 2.0
    source: assumed
    range: [1.0, 10.0]
  hot:
    value: 0.3
    source: assumed
    range: [0.0, 2.0]
  dark: {value: 0.2, source: assumed, range: null}
gates:
  cloud:
    steps:
    - name: opaque cloud
      action: require
      any:
      - [blue > cloud_blue, nir > cloud_nir, swir2 > cloud_swir2, tir < cloud_tir_k]
      - [tir < cloud_cold_k]
      evidence: false
      when: always
    - name: cloud at night
      action: admit
      any:
      - [tir < cloud_night_k]
      evidence: false
      when: night
    reach: 2
    cell: 0
    sample: 1
    min_pixels: 1
    window_step: 1
  evidence:
    steps:
    - name: fire evidence
      action: require
      any:
      - [swir2 > evidence_swir2, swir2 > evidence_swir2_per_swir1 * swir1, swir2 > evidence_swir2_per_nir * nir]
      - [swir1 > evidence_swir1, swir1 > evidence_swir1_per_nir * nir]
      - [swir2 > evidence_bright_swir2, swir2 > swir1, swir2 > nir]
      - [swir2 > evidence_blazing_swir2, swir2 > evidence_blazing_per_blue * blue]
      - [saturated(swir2)]
      evidence: false
      when: always
    reach: 2
    cell: 0
    sample: 1
    min_pixels: 1
    window_step: 1
  fire:
    steps:
    - name: hot
      action: require
      any:
      - [swir2 > hot]
      evidence: false
      when: always
    reach: 2
    cell: 0
    sample: 1
    min_pixels: 1
    window_step: 1
  scar:
    steps:
    - name: dark
      action: require
      any:
      - [nir < dark]
      evidence: false
      when: always
    reach: 2
    cell: 0
    sample: 1
    min_pixels: 1
    window_step: 1
journal_lines: 32
costs: null
per_backend:
  onnx_runtime: {budgets.memory_mib: 192, budgets.model_mib: 2}
  tensorrt: {budgets.memory_mib: 2048, budgets.model_mib: 2}
format_version: 1
