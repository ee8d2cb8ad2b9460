# Two shots in the room's own light, for a rig with no lamps.
lightings:
  LA: {}                # ambient lighting
prompts:
  FA: Relax your face and look at the camera
  FB: Smile, and look at the camera
shots: [FA-LA, FB-LA]
burst: 3                # pairs taken at each trigger; the best one is kept
burst_spacing_ms: 100
