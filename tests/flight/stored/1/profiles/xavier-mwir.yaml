name: xavier-mwir
sensor:
  required_bands: [mwir]
  optional_bands: []
  fold_bands: []
  self_calibrate: [mwir]
  block_lines: 192
design_load: {width: 2048, lines: 8192, line_rate_hz: 36.0, candidate_share: 0.002}
model: embernet-mwir
backend: tensorrt
board: {name: xavier_nx, cores: 2}
budgets: {memory_mib: 2048.0, inference_latency_ms: 150.0, alert_latency_s: 600.0, processing_window_s: 5700.0, watchdog_ms: 10000.0,
  spool_mib: 1024.0, model_mib: 2.0}
responses:
  memory: {persistence: 1, action: stop}
  inference_latency: {persistence: 3, action: degrade}
  line_rate: {persistence: 2, action: degrade}
  alert_latency: {persistence: 1, action: degrade}
  processing_window: {persistence: 2, action: degrade}
  recovery_blocks: 8
link:
  rate_bps: 1000000
  max_packet_bytes: 340
  spacecraft_id: 1
  epoch_posix_s: 0
  apids: {fire: 100, status: 101, marked: 102, scar: 103, map: 104, link: 105}
  nominal_contacts: {first_s: 2850.0, duration_s: 480.0, period_s: 5700.0}
  contacts: null
description: EmberNet on one uncalibrated MWIR band, on a Jetson Xavier NX
stand_in: onnx_runtime
source: {paced: false, buffer_lines: 1024, line_rate_hz: null}
alerts: {event_lines: 64, scar_min_pixels: 1, scar_peak_percent: 0, glint_angle_deg: 15.0, hot_spots: null}
thresholds:
  point_rise:
    value: 3.5
    source: assumed
    range: [1.0, 50.0]
  front_rise:
    value: 6.0
    source: assumed
    range: [1.0, 100.0]
  front_level:
    value: -10.0
    source: assumed
    range: [-60.0, 60.0]
  area_level:
    value: 50.0
    source: assumed
    range: [10.0, 1000.0]
  evidence_level:
    value: 100.0
    source: assumed
    range: [10.0, 10000.0]
gates:
  fire:
    steps:
    - name: local contrast
      action: require
      any:
      - [peak(mwir) > point_rise]
      - [mwir > front_level, contrast(mwir) > front_rise]
      - [mwir > area_level]
      evidence: false
    reach: 2
    cell: 0
    sample: 1
    min_pixels: 1
  evidence:
    steps:
    - name: far above the scene
      action: require
      any:
      - [mwir > evidence_level]
      evidence: false
    reach: 2
    cell: 0
    sample: 1
    min_pixels: 1
journal_lines: 1024
costs: null
per_backend: {}
format_version: 1
