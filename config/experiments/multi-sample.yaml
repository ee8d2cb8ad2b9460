title: Multi-modal against multi-sample
description: >-
  A second camera costs more than a second shot. This asks whether several images of one modality do
  as well as one image of each. All distances between a probe's and a subject's images are summed.
design: samples
matcher: csu
keep: 1                   # paper A keeps every eigenvector
gallery: {visit: first}
probe: {visit: later, conditions: [FA-LM, FA-LF, FB-LM, FB-LF]}   # in the order of their adding
published:
  - {what: Two thermal probes, modalities: thermal, labels: {part: A, images: 2},
     source: "A, section 13", value: "0.85"}
  - {what: Two visible probes, modalities: visible, labels: {part: A, images: 2},
     source: "A, section 13", value: 0.90–0.93}
  - {what: One probe of each, modalities: [visible, thermal], labels: {part: A},
     source: "A, section 13", value: 0.90–0.97}
  - {what: Two visible a side, modalities: visible, labels: {part: B, images: 2},
     source: "B, VI", value: "0.961"}
  - {what: Three visible a side, modalities: visible, labels: {part: B, images: 3},
     source: "B, VI", value: "0.984"}
  - {what: Four visible a side, modalities: visible, labels: {part: B, images: 4},
     source: "B, VI", value: "1.000"}
