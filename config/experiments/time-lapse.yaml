title: Time lapse
description: >-
  Each subject is enrolled once, at the first visit, and is then sought in every later week.
design: conditions
matcher: csu
keep: 1                   # paper A keeps every eigenvector
gallery: {visit: first, per_subject: 1}
probe: {visit: later}
published:
  - {what: "Thermal, rank-1", modalities: thermal, source: "A, tables 3 and 4",
     value: "0.73–0.84 (2002); 0.51–0.62 (2003)"}
  - {what: "Visible, rank-1", modalities: visible, source: "A, tables 3 and 4",
     value: "0.71–0.93 (2002); 0.64–0.89 (2003)"}
