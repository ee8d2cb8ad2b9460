title: Eye error
description: >-
  Each pair of conditions again, with every eye moved by up to a pixel, as a careful click might
  miss. The fewer pixels lie between the eyes, the more that costs.
design: eye_error
matcher: csu
keep: 1                   # paper A keeps every eigenvector
gallery: {visit: first, per_subject: 1}
probe: {visit: later}
same_session_fallback: true   # with no second week, FA against FB
published:
  - {what: "Thermal, as placed", modalities: thermal, labels: {eyes: as placed},
     source: "A, table 3", value: 0.73–0.84}
  - {what: "Thermal, moved", modalities: thermal, labels: {eyes: moved},
     source: "A, table 5", value: 0.57–0.69}
  - {what: "Visible, as placed", modalities: visible, labels: {eyes: as placed},
     source: "A, table 3", value: 0.71–0.93}
  - {what: "Visible, moved", modalities: visible, labels: {eyes: moved},
     source: "A, table 5", value: 0.71–0.92}
