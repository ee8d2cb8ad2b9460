title: Modalities in combination
description: >-
  Each pair of visible, thermal and range, and all together; then every way to normalise and
  combine their distances.
design: modality_sets
matcher: csu
keep: 1
equalise: [visible]       # paper B gives thermal and range geometric normalisation only
gallery: {visit: first, conditions: FA-LM, per_subject: 1}
probe: {visit: later, conditions: FA-LM}
any_condition: true       # if the study lacks these conditions, take its commonest
same_session_fallback: true   # with no second week, FA against FB
published:
  - {what: Visible + thermal, modalities: [visible, thermal], labels: {part: modalities},
     source: "B, V", value: "0.966"}
  - {what: Thermal + range, modalities: [thermal, range], labels: {part: modalities},
     source: "B, V", value: "0.980"}
  - {what: Visible + range, modalities: [visible, range], labels: {part: modalities},
     source: "B, V", value: "0.987"}
  - {what: All three, modalities: [visible, thermal, range], labels: {part: modalities},
     source: "B, V", value: "1.000"}
  - {what: Over the twelve rules, labels: {part: rules}, source: "B, table 1",
     value: 0.916–1.000 (three modalities)}
