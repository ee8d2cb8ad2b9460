title: Tuning
description: >-
  On subjects set aside for it, trailing eigenvectors are dropped until rank-1 would fall, and then
  leading ones. The other subjects measure the outcome.
design: tuning
matcher: csu
keep: 1
equalise: [visible]       # paper B gives thermal and range geometric normalisation only
gallery: {visit: first, conditions: FA-LM, per_subject: 1}
probe: {visit: later, conditions: FA-LM}
any_condition: true       # if the study lacks these conditions, take its commonest
same_session_fallback: true   # with no second week, FA against FB
published:
  - {what: "Visible, dropped", measure: visible, source: "B, III-C", value: "4 leading, 0 trailing"}
  - {what: "Thermal, dropped", measure: thermal, source: "B, III-C", value: "1 leading, 4 trailing"}
  - {what: "Range, dropped", measure: range, source: "B, III-C", value: "1 leading, 4 trailing"}
