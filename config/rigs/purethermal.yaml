# A Lepton 3 on a PureThermal board, a webcam, and lamps on an LCUS (CH340) relay board.
# Not tested on hardware. `station devices` shows what to put for each CHANGE-ME.
thermal:
  driver: uvc
  serial: CHANGE-ME           # If it has none, give `device` instead.
  width: 160
  height: 120
  bit_depth: 16
  core: lepton                # Shutter correction and the next two settings, on Linux only.
  emissivity: 0.98            # Skin.
  reflected_temperature_k: 295.15   # The room.
  rate_hz: 9
  latency_ms: 110
  kelvin_per_count: 0.01      # Lepton 3.5 only. Remove it for a model that is not radiometric.
  # skip_rows: [0, 2]         # If telemetry is on.
visible:
  driver: uvc
  serial: CHANGE-ME           # If it has none, give `device` instead.
  width: 1600
  height: 1200
  fourcc: MJPG
  latency_ms: 60              # `station doctor` measures it.
  exposure_ms: 10             # Windows rounds it to a power of two of a second.
  white_balance_k: 5000
  focus: fixed                # A number, if the lens has a motor.
lights:
  driver: relays
  port: CHANGE-ME             # Such as COM3 or /dev/ttyUSB0: a CH340 has no serial number.
  baud: 9600
  channels: {left: 1, centre: 2, right: 3}
  settle_s: 1.0
  commands:
    format: hex
    switch_on: "A0 {n} 01 {sum}"
    switch_off: "A0 {n} 00 {sum}"
optics:                       # Approximate. Used until `station calibrate` has been run.
  thermal_fov_deg: 57
  visible_fov_deg: 60
  visible_offset_m: [0.1, 0, 0]
  subject_distance_m: 0.6
