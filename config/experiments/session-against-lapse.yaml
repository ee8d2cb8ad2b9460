title: Same session against time lapse
description: >-
  One gallery and the same people twice: probed within their first visit, and weeks later.
design: session_against_lapse
matcher: csu
keep: 1                   # paper A keeps every eigenvector
gallery: {visit: first, conditions: FA-LF, per_subject: 1}
probe: {visit: later, conditions: FA-LM}
published:
  - {what: "Thermal, same session", modalities: thermal, labels: {scenario: same session},
     source: "A, section 8", value: clearly better}
  - {what: "Thermal, time lapse", modalities: thermal, labels: {scenario: time lapse},
     source: "A, section 8", value: "worse, and generally below visible"}
  - {what: "Visible, same session", modalities: visible, labels: {scenario: same session},
     source: "A, section 8", value: clearly better}
  - {what: "Visible, time lapse", modalities: visible, labels: {scenario: time lapse},
     source: "A, section 8", value: worse}
