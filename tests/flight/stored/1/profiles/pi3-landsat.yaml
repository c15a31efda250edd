name: pi3-landsat
sensor:
  required_bands: [blue, green, red, nir, swir2]
  optional_bands: [swir1, tir]
  fold_bands: [swir1, swir2]
  self_calibrate: []
  block_lines: 16
design_load: {width: 7601, lines: 7801, line_rate_hz: 236.0, candidate_share: 0.002}
model: embernet
backend: tflite
board: {name: pi3, cores: 4}
budgets: {memory_mib: 64.0, inference_latency_ms: 150.0, alert_latency_s: 600.0, processing_window_s: 5700.0, watchdog_ms: 10000.0,
  spool_mib: 1024.0, model_mib: 0.5}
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
description: EmberNet on Landsat's bands; Raspberry Pi 3, TFLite INT8
stand_in: null
source: {paced: false, buffer_lines: 1024, line_rate_hz: null}
alerts: {event_lines: 64, scar_min_pixels: 48, scar_peak_percent: 93, glint_angle_deg: 15.0, hot_spots: null}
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
  evidence_swir2:
    value: 0.12
    source: measured
    range: [0.02, 0.5]
  evidence_swir2_per_nir:
    value: 1.15
    source: measured
    range: [0.8, 3.0]
  evidence_swir2_per_swir1:
    value: 0.95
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
  point_swir1_weight:
    value: 0.9
    source: measured
    range: [0.0, 1.5]
  point_rise:
    value: 0.045
    source: measured
    range: [0.01, 0.5]
  point_red_weight:
    value: 0.8
    source: measured
    range: [0.0, 1.5]
  point_rise_without_swir1:
    value: 0.06
    source: measured
    range: [0.01, 0.5]
  water_ndwi:
    value: 0.1
    source: published
    range: [0.0, 1.0]
  water_green:
    value: 0.03
    source: assumed
    range: [0.0, 0.2]
  built_up_ndbi:
    value: 0.05
    source: published
    range: [0.0, 1.0]
  built_up_blue:
    value: 0.25
    source: assumed
    range: [0.1, 1.0]
  cold_tir_k:
    value: 250.0
    source: assumed
    range: [100.0, 300.0]
  certain_swir2:
    value: 0.5
    source: published
    range: [0.3, 10.0]
  certain_swir2_per_nir:
    value: 1.8
    source: published
    range: [1.0, 10.0]
  certain_swir2_per_swir1:
    value: 1.4
    source: published
    range: [1.0, 10.0]
  certain_red_per_swir2:
    value: 0.53
    source: published
    range: [0.0, 1.0]
  certain_red_bias:
    value: 0.214
    source: published
    range: [0.0, 1.0]
  scar_nbr:
    value: 0.0
    source: measured
    range: [-0.3, 0.5]
  scar_char_nbr:
    value: 0.2
    source: measured
    range: [-0.3, 0.5]
  scar_char_nir:
    value: 0.14
    source: measured
    range: [0.0, 0.4]
  scar_water_swir2:
    value: 0.04
    source: assumed
    range: [0.0, 0.2]
  scar_soil_swir1_per_swir2:
    value: 1.4
    source: measured
    range: [1.0, 3.0]
gates:
  cloud:
    steps:
    - name: opaque cloud
      action: require
      any:
      - [blue > cloud_blue, nir > cloud_nir, swir2 > cloud_swir2, tir < cloud_tir_k]
      evidence: false
    reach: 2
    cell: 0
    sample: 1
    min_pixels: 1
  evidence:
    steps:
    - name: fire evidence
      action: require
      any:
      - [swir2 > evidence_swir2, swir2 > evidence_swir2_per_swir1 * swir1, swir2 > evidence_swir2_per_nir * nir]
      - [swir1 > evidence_swir1, swir1 > evidence_swir1_per_nir * nir]
      - [swir2 > evidence_bright_swir2, swir2 > swir1, swir2 > nir]
      - [saturated(swir2)]
      evidence: false
    reach: 2
    cell: 0
    sample: 1
    min_pixels: 1
  certain:
    steps:
    - name: unmistakable fire
      action: require
      any:
      - [swir2 > certain_swir2, swir2 > certain_swir2_per_nir * nir, swir2 > certain_swir2_per_swir1 * swir1, red < certain_red_per_swir2
          * swir2 - certain_red_bias]
      evidence: false
    reach: 2
    cell: 0
    sample: 1
    min_pixels: 1
  fire:
    steps:
    - name: faint point
      action: require
      any:
      - [peak(swir2 - point_swir1_weight * swir1) > point_rise]
      - [missing(swir1), peak(swir2 - point_red_weight * red) > point_rise_without_swir1]
      evidence: false
    - name: water
      action: veto
      any:
      - ['index(green, nir) > water_ndwi', green > water_green]
      evidence: false
    - name: built-up
      action: veto
      any:
      - [blue > built_up_blue, 'index(swir1, nir) > built_up_ndbi']
      evidence: false
    - name: cloud edge
      action: veto
      any:
      - [blue > cloud_blue]
      evidence: false
    - name: cold
      action: veto
      any:
      - [tir < cold_tir_k]
      evidence: false
    - name: fire evidence
      action: admit
      any: []
      evidence: true
    reach: 1
    cell: 0
    sample: 1
    min_pixels: 1
  scar:
    steps:
    - name: burn ratio
      action: require
      any:
      - ['index(nir, swir2) < scar_nbr']
      - [nir < scar_char_nir, 'index(nir, swir2) < scar_char_nbr']
      evidence: false
    - name: water
      action: veto
      any:
      - [swir2 < scar_water_swir2]
      evidence: false
    - name: soil and dry grass
      action: veto
      any:
      - [swir1 > scar_soil_swir1_per_swir2 * swir2]
      evidence: false
    reach: 2
    cell: 16
    sample: 4
    min_pixels: 32
journal_lines: 1024
costs: null
per_backend:
  onnx_runtime: {budgets.memory_mib: 192, budgets.model_mib: 2}
  tensorrt: {budgets.memory_mib: 2048, budgets.model_mib: 2}
format_version: 1
