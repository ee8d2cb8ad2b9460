title: Eigenvector selection
description: >-
  The first eigenvectors may describe the lighting more than the person, and the last ones noise.
design: eigenvectors
matcher: csu
keep: 1
gallery: {visit: first, conditions: FA-LF, per_subject: 1}
probe: {visit: later, conditions: FA-LF}
any_condition: true       # if the study lacks these conditions, take its commonest
same_session_fallback: true   # with no second week, FA against FB
published:
  - {what: "Visible, from all to best", measure: visible, source: "A, section 11",
     value: "0.914 to 0.944 (drop 2, keep 80%)"}
  - {what: "Thermal, from all to best", measure: thermal, source: "A, section 11",
     value: "0.812 to 0.828 (keep 94%)"}
