# Topdon TC001 or InfiRay P2 Pro, a webcam, and lamps switched by hand.
# Not tested on hardware. `station devices` shows what to put for each CHANGE-ME.
thermal:                      # It corrects by itself, and keeps its own emissivity setting.
  driver: uvc
  device: CHANGE-ME           # Or give `serial`, if `station devices` shows one.
  width: 256
  height: 192
  skip_rows: [192, 0]         # The upper half of its 256×384 frame is an 8-bit preview.
  fourcc: YUYV                # The only format that it offers. The lower half holds 16-bit counts.
  bit_depth: 16
  kelvin_per_count: 0.015625  # 1/64
  rate_hz: 25
  latency_ms: 80
visible:
  driver: uvc
  serial: CHANGE-ME           # If it has none, give `device` instead.
  width: 1600
  height: 1200
  fourcc: MJPG
  latency_ms: 60
  exposure_ms: 10             # Windows rounds it to a power of two of a second.
  white_balance_k: 5000
  focus: fixed                # A number, if the lens has a motor.
lights:
  driver: manual
  settle_s: 1.0
optics:                       # Approximate. Used until `station calibrate` has been run.
  thermal_fov_deg: 56
  visible_fov_deg: 60
  visible_offset_m: [0.05, 0, 0]
  subject_distance_m: 0.7
