# The simulated rig with a small visible camera, for tests and large studies.
thermal:
  driver: simulated
  width: 320
  height: 240
  bit_depth: 12
  rate_hz: 60
  latency_ms: 20

visible:
  driver: simulated
  width: 640
  height: 480
  rate_hz: 30
  latency_ms: 60

lights:
  driver: simulated
  settle_s: 0.4

optics:
  thermal_fov_deg: 24
  visible_fov_deg: 28
  visible_offset_m: [0.1, 0, 0]
  subject_distance_m: 1.5

simulation:
  seed: 0             # with a subject's id, this decides what they look like
  range_scans: false  # true adds a range scan to each shot
