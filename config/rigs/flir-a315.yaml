# FLIR A315 or A615, a tethered DSLR, and lamps on Modbus relays. It needs the dslr extra.
# Not tested on hardware. `station devices --network` shows what to put for each CHANGE-ME.
thermal:
  driver: gige                # Needs no other software. Change it to genicam to use FLIR's GenTL
                              # producer (Spinnaker) instead, for example if gige drops frames.
  serial: CHANGE-ME           # Or `address: 169.254.1.10`, with gige only.
  bit_depth: 16
  kelvin_per_count: 0.01      # 0.1 if IRFormat is TemperatureLinear100mK.
  rate_hz: 60                 # As IRFrameRate. The A615 offers 50 Hz.
  latency_ms: 25
  shutter_command: NUCAction
  # skip_rows: [0, 3]         # If Height is a few rows more than the sensor's.
  features:
    PixelFormat: Mono16
    IRFormat: TemperatureLinear10mK
    IRFrameRate: Rate60Hz
    NUCMode: "Off"            # The station corrects before each visit.
    # The camera applies the following to every count, which cannot be undone.
    CurrentCase: 0            # The measurement range. Use the narrowest that includes 40 °C.
    QueryCase: 0              # The same number, so that the range's limits are recorded.
    ObjectEmissivity: 0.98    # Skin.
    ReflectedTemperature: 295.15      # The room, in kelvin.
    AtmosphericTemperature: 295.15
    ObjectDistance: 1.5       # As subject_distance_m.
  record: [QueryCaseLowLimit, QueryCaseHighLimit, RelativeHumidity]
visible:                      # Set the dial to M, manual focus, and JPEG or RAW+JPEG.
  driver: dslr
  # serial: "1234567"         # Needed when several are tethered.
  latency_ms: -100            # Minus the lag from trigger to shutter.
  config:                     # Names and values as in `LC_ALL=C gphoto2 --list-all-config`.
    capturetarget: Internal RAM
lights:
  driver: modbus
  serial: CHANGE-ME           # Of the RS-485 adapter. If it has none, give `port` instead.
  baud: 9600
  address: 1
  channels: {left: 0, centre: 1, right: 2}
  settle_s: 1.0
optics:                       # Approximate. Used until `station calibrate` has been run.
  thermal_fov_deg: 25
  visible_fov_deg: 28
  visible_offset_m: [0.1, 0, 0]
  subject_distance_m: 1.5
