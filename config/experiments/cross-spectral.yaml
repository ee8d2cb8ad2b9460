title: Cross-spectral recognition
description: >-
  Thermal probes against a visible gallery. The baseline is linear: canonical correlation analysis
  (CCA) between the two face spaces, trained on other subjects. Neither paper measures this.
matcher: pca
projection: cca           # or none, for a matcher whose features suit both modalities
gallery: {modality: visible, visit: first, conditions: FA-LF, per_subject: 1}
probe: {modality: thermal, visit: later}
any_condition: true       # if the study lacks these conditions, take its commonest
same_session_fallback: true   # with no second week, FA against FB
