# The four shots of the Notre Dame collection, ordered so that the lamps change once.
lightings:
  LM: {left: 1, centre: 1, right: 1}   # mugshot lighting
  LF: {left: 1, centre: 0, right: 1}   # FERET lighting
prompts:
  FA: Relax your face and look at the camera
  FB: Smile, and look at the camera
shots: [FA-LM, FB-LM, FA-LF, FB-LF]
burst: 3                # pairs taken at each trigger; the best one is kept
burst_spacing_ms: 100
