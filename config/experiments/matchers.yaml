title: Other matchers
description: >-
  The papers' eigenfaces beside this station's own PCA, a deep network and any outside matcher, on
  the same probes. The deep network has the part that the commercial FaceIt has in the papers.
design: matchers
matcher: csu
keep: 1                   # paper A keeps every eigenvector
training: disjoint        # as in paper A
gallery: {visit: first, conditions: FA-LF, per_subject: 1}
probe: {visit: later, conditions: FB-LM}
any_condition: true       # if the study lacks these conditions, take its commonest
same_session_fallback: true   # with no second week, FA against FB
# score_files: {my-matcher: visible:scores.csv}   # Bob's CSV, with shot UUIDs as probe_template_id
# matchers: [arcface:model.onnx]
published:
  - {what: "Eigenfaces, visible", modalities: visible, labels: {matcher: csu},
     source: "A, table 3", value: "0.75"}
  - {what: "Eigenfaces, thermal", modalities: thermal, labels: {matcher: csu},
     source: "A, table 3", value: "0.74"}
  - {what: "Eigenfaces, visible + thermal", modalities: [visible, thermal], labels: {matcher: csu},
     source: "A, table 8", value: "0.91"}
  - {what: "Reference matcher, visible", modalities: visible, labels: {matcher: deep},
     source: "A, section 14", value: FaceIt G5 beat fused eigenfaces}
