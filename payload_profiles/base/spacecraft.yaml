# What every built-in profile shares. All of it is assumed: set your mission's own values in a profile that extends one.
format_version: 1
budgets:
  inference_latency_ms: 150
  alert_latency_s: 600
  processing_window_s: 5700  # a 95-minute orbit
  watchdog_ms: 10000
  spool_mib: 1024
responses:
  memory: {persistence: 1, action: stop}
  inference_latency: {persistence: 3, action: degrade}
  line_rate: {persistence: 2, action: degrade}
  alert_latency: {persistence: 1, action: degrade}
  processing_window: {persistence: 2, action: degrade}
  recovery_blocks: 8
link:
  rate_bps: 1000000
  max_packet_bytes: 340  # one Iridium SBD message
  spacecraft_id: 1
  epoch_posix_s: 0
  apids: {fire: 100, status: 101, marked: 102, scar: 103, map: 104, link: 105}
  nominal_contacts: {first_s: 2850, duration_s: 480, period_s: 5700}
