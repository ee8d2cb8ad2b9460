title: Time dependence
description: >-
  Whether recognition keeps falling as the delay grows. Delays come from the dates where they are
  known, so that a holiday counts.
design: delays
matcher: csu
keep: 1                   # paper A keeps every eigenvector
gallery: {visit: first, conditions: FA-LF, per_subject: 1}
probe: {visit: later, conditions: FA-LF}
any_condition: true       # if the study lacks these conditions, take its commonest
published:
  - {what: "Visible, change of rank-1 a week", measure: visible, source: "A, section 9",
     value: no trend beyond the first week}
  - {what: "Thermal, change of rank-1 a week", measure: thermal, source: "A, section 9",
     value: no trend beyond the first week}
