# FLIR A35 or A65, a GenICam colour camera, and lamps on an Enttec DMX USB Pro.
# Not tested on hardware. `station devices --network` shows what to put for each CHANGE-ME.
thermal:
  driver: gige                # Needs no other software. Change it to genicam to use FLIR's GenTL
                              # producer (Spinnaker) instead, for example if gige drops frames.
  serial: CHANGE-ME           # Or `address: 169.254.1.10`, with gige only.
  bit_depth: 14
  mask: 0x3FFF                # In Mono16 the camera sets the top two bits.
  kelvin_per_count: 0.04      # 0.4 if TemperatureLinearResolution is Low.
  rate_hz: 60                 # The A65 runs at 30 Hz, and export models at 9 Hz or less.
  latency_ms: 25
  shutter_command: NUCAction
  temperature_feature: SensorTemperature
  features:
    PixelFormat: Mono14
    CMOSBitDepth: bit14bit
    TemperatureLinearMode: "On"
    TemperatureLinearResolution: High
    NUCMode: Manual           # The station corrects before each visit.
    # The camera applies the following to every count, which cannot be undone.
    SensorGainMode: HighGainMode      # The range up to 135 °C.
    ObjectEmissivity: 0.98    # Skin.
    ReflectedTemperature: 295.15      # The room, in kelvin.
    AtmosphericTemperature: 295.15
    AtmosphericTransmission: 0.99     # At 1.5 m. This camera takes no distance.
  record: [WindowTransmission]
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
  driver: enttec
  serial: CHANGE-ME
  channels: {left: 1, centre: 2, right: 3}
  settle_s: 0.5
optics:                       # Approximate. Used until `station calibrate` has been run.
  thermal_fov_deg: 25
  visible_fov_deg: 28
  visible_offset_m: [0.1, 0, 0]
  subject_distance_m: 1.5
