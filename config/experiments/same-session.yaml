title: Same session
description: >-
  Gallery and probes come from each subject's first visit, within a minute of each other, and
  differ in lighting, expression or both.
design: conditions
matcher: csu
keep: 1                   # paper A keeps every eigenvector
gallery: {visit: first, per_subject: 1}
probe: {visit: first}
published:
  - {what: "Thermal, rank-1", modalities: thermal, source: "A, tables 1 and 2",
     value: "0.94–1.00 (82 subjects); 0.72–0.84 (319)"}
  - {what: "Visible, rank-1", modalities: visible, source: "A, tables 1 and 2",
     value: "0.89–1.00 (82 subjects); 0.89–0.96 (319)"}
