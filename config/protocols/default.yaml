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

# quality:              # overrides of study.yaml's limits, by condition, expression or lighting
#   FB-LF: {ignore: [glasses]}
# expressions:          # neutral, smiling or any; FA is neutral and FB smiling by default
#   FB: any
# questions:            # asked at each visit, and stored as its covariates
#   makeup: Wearing make-up?
#   shaved: {prompt: Last shaved, choices: [today, earlier, never]}
