# FLIR Boson, a webcam, and lamps on a Numato USB relay board.
# Not tested on hardware. `station devices` shows what to put for each CHANGE-ME.
thermal:
  driver: uvc
  serial: CHANGE-ME           # If it has none, give `device` instead.
  width: 320                  # 640 by 512 for a Boson 640.
  height: 256
  bit_depth: 16
  core: boson                 # Shutter correction, and temperatures if the core is radiometric.
  # control_port: COM3        # By default the Boson's serial port is found by its USB ID.
  emissivity: 0.98            # Skin.
  reflected_temperature_k: 295.15   # The room.
  latency_ms: 35
  # skip_rows: [0, 2]         # If telemetry is on. Swap the numbers if it comes first.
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
  serial: CHANGE-ME           # If it has none, give `port` instead.
  channels: {left: 0, centre: 1, right: 2}
  settle_s: 1.0
  commands:
    format: text
    switch_on: "relay on {n}\r"
    switch_off: "relay off {n}\r"
    read: "relay read {n}\r"
    echo: true
    reply_end: ">"
optics:                       # Approximate. Used until `station calibrate` has been run.
  thermal_fov_deg: 24
  visible_fov_deg: 60
  visible_offset_m: [0.1, 0, 0]
  subject_distance_m: 1.5
