title: Verification
description: >-
  A probe claims an identity, and one threshold on the distance accepts or rejects the claim. Unlike
  rank-1, these error rates hardly depend on the size of the gallery.
design: verification
matcher: csu
keep: 1
equalise: [visible]       # paper B gives thermal and range geometric normalisation only
gallery: {visit: first, conditions: FA-LM, per_subject: 1}
probe: {visit: later, conditions: FA-LM}
any_condition: true       # if the study lacks these conditions, take its commonest
same_session_fallback: true   # with no second week, FA against FB
published:
  - {what: "Visible, EER", measure: eer, modalities: visible, source: "B, IV", value: 2%}
  - {what: "Thermal, EER", measure: eer, modalities: thermal, source: "B, IV", value: 6%}
  - {what: "Range, EER", measure: eer, modalities: range, source: "B, IV", value: 3%}
  - {what: "Visible + thermal, EER", measure: eer, modalities: [visible, thermal],
     source: "B, V", value: 1.3%}
  - {what: "Thermal + range, EER", measure: eer, modalities: [thermal, range],
     source: "B, V", value: 0.7%}
  - {what: "Visible + range, EER", measure: eer, modalities: [visible, range],
     source: "B, V", value: 0.5%}
  - {what: "All three, EER", measure: eer, modalities: [visible, thermal, range],
     source: "B, V", value: 0.1%}
