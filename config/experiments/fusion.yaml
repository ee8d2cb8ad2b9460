title: Fusion
description: >-
  Visible and thermal seldom fail on the same probe. Three rules combine two sets of distances:
  the sum of ranks, of their logarithms, and of distances scaled to 0–100.
design: fusion_rules
matcher: csu
keep: 1                   # paper A keeps every eigenvector
modalities: [visible, thermal]
scaling: probe
gallery: {visit: first, per_subject: 1}
probe: {visit: later}
same_session_fallback: true   # with no second week, FA against FB
published:
  - {what: Rank sum, labels: {rule: rank sum}, source: "A, table 8", value: 0.81–0.95 (2002)}
  - {what: Log-rank sum, labels: {rule: log-rank sum}, source: "A, table 8", value: 0.84–0.96 (2002)}
  - {what: Score sum, labels: {rule: score sum}, source: "A, tables 8 and 9",
     value: "0.87–0.97 (2002); 0.78–0.91 (2003)"}
