# A 12-bit LWIR camera on a frame grabber, a GenICam colour camera, and lamps switched by hand.
# Not tested on hardware. `station devices` shows what to put for each CHANGE-ME.
thermal:                      # With no shutter_command, corrections are seen only as frozen frames.
  driver: genicam
  producer: CHANGE-ME.cti     # The grabber's.
  bit_depth: 12
  rate_hz: 60
  latency_ms: 25
  features:                   # A grabber cannot ask the camera for these.
    PixelFormat: Mono12
    Width: 320
    Height: 240
visible:
  driver: genicam             # For USB3, with the vendor's producer. For GigE, gige needs none.
  # producer: /path/to/vendor.cti   # Otherwise those in GENICAM_GENTL64_PATH are loaded.
  serial: CHANGE-ME
  latency_ms: 40              # `station doctor` measures it.
  features:
    PixelFormat: BayerRG8     # Or another Bayer order, RGB8, Mono8 or Mono12.
    TriggerMode: "Off"
    ExposureAuto: "Off"
    ExposureTime: 8000        # Microseconds.
    GainAuto: "Off"
    BalanceWhiteAuto: "Off"   # Leave out for a mono camera.
  record: [Gain]
lights:
  driver: manual
  settle_s: 1.0
optics:                       # Approximate. Used until `station calibrate` has been run.
  thermal_fov_deg: 24
  visible_fov_deg: 28
  visible_offset_m: [0.1, 0, 0]
  subject_distance_m: 1.5
