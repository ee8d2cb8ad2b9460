# FLIR A50 or A70, a GenICam colour camera, and lamps on Modbus relays.
# Not tested on hardware. `station devices --network` shows what to put for each CHANGE-ME.
thermal:
  driver: gige                # Needs no other software. Change it to genicam to use FLIR's GenTL
                              # producer (Spinnaker) instead, for example if gige drops frames.
  serial: CHANGE-ME           # Or `address: 169.254.1.10`, with gige only.
  bit_depth: 16
  kelvin_per_count: 0.01
  rate_hz: 30
  latency_ms: 40
  shutter_command: NUCAction
  # skip_rows: [0, 3]         # If Height is a few rows more than the sensor's.
  features:
    PixelFormat: Mono16
    IRFormat: TemperatureLinear10mK
    NUCMode: "Off"            # The station corrects before each visit.
    # The camera applies the following to every count, which cannot be undone.
    CurrentCase: 0            # The measurement range. Use the narrowest that includes 40 °C.
    QueryCase: 0              # The same number, so that the range's limits are recorded.
    ObjectEmissivity: 0.98    # Skin.
    ReflectedTemperature: 295.15      # The room, in kelvin.
    AtmosphericTemperature: 295.15
    ObjectDistance: 1.5       # As subject_distance_m.
  record: [QueryCaseLowLimit, QueryCaseHighLimit, RelativeHumidity]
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
  driver: modbus
  serial: CHANGE-ME           # Of the RS-485 adapter. If it has none, give `port` instead.
  baud: 9600
  address: 1
  channels: {left: 0, centre: 1, right: 2}
  settle_s: 1.0
optics:                       # Approximate. Used until `station calibrate` has been run.
  thermal_fov_deg: 29
  visible_fov_deg: 32
  visible_offset_m: [0.1, 0, 0]
  subject_distance_m: 1.5
