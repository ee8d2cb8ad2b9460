# The computer's first webcam in ambient light, with no thermal camera. It needs no editing.
# Not tested on hardware. For a study, give fixed values for the three controls.
visible:
  driver: uvc
  device: 0                   # `station devices` lists the cameras.
  fourcc: MJPG                # Many webcams reach their full size and rate only in this format.
  latency_ms: 60
  exposure_ms: auto
  white_balance_k: auto
  focus: auto
lights:
  driver: none
optics:
  visible_fov_deg: 65
  subject_distance_m: 0.6
