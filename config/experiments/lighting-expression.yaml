title: Lighting and expression
description: >-
  Whether a probe does worse when its lighting, or its expression, is not that of the gallery.
design: condition_tests
matcher: csu
keep: 1                   # paper A keeps every eigenvector
gallery: {visit: first, per_subject: 1}
probe: {visit: later}
published:
  - {what: Lighting, measure: lighting, source: "A, table 6", value: significant in 0 of 8}
  - {what: Expression, measure: expression, source: "A, table 7", value: significant in 6 of 8}
