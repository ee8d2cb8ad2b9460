# Settings of this study. Whatever is left out takes its default.
# `station settings STUDY` prints every setting with its value.

# station: bench-a          # recorded with each shot; the computer's name by default
# models: /path/to/dlib     # dlib's model files, for the `deep` extra

# capture:
#   reconnect_s: 60         # how long a visit waits for a lost device

# quality:                  # the limits past which a shot is refused
# registration:             # calibration and the per-pair refinement
# matching:                 # the checks and live identification
