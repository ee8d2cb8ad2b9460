# Tries the GenICam path with no camera. The thermal stream is a bouncing ball from the producer in
# the genicam wheel, and the rest is simulated. It shows no face, so capture with --yes.
thermal:
  driver: genicam
  producer: test
  serial: "0"
  bit_depth: 8
  features:
    PixelFormat: Mono8
    Width: 320
    Height: 240
    AcquisitionFrameRate: 60
visible:
  driver: simulated
  width: 640
  height: 480
lights:
  driver: simulated
registered: false
