# Plays a manifest's images as if their subjects sat for them. Leave out a camera that it lacks.
thermal:
  driver: replay
  manifest: manifest.csv      # Relative to this file. Or give `video` instead.
visible:
  driver: replay
  manifest: manifest.csv
lights:
  driver: replay
registered: false             # True if each pair was taken by a rig that has been calibrated.
