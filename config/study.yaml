# Settings of this study. Whatever is left out takes its default.
# `station settings STUDY` prints every setting with its value.

# station: bench-a          # recorded with each shot; the host name by default
# models: /path/to/dlib     # dlib's model files, for the `deep` extra

# For the datasheet of each export:
# title: Thermal and visible faces, spring 2027
# licence: CC BY-NC 4.0
# citation: Your preferred citation

# capture:
#   reconnect_s: 60         # how long a visit waits for a disconnected device

# quality:                  # the limits past which a shot is refused
# registration:             # calibration and the per-pair refinement
# matching:                 # the checks and live identification
