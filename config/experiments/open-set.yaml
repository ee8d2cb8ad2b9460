title: Open set
description: >-
  Half of the subjects are enrolled. The others are strangers, whom the matcher should reject.
  Neither paper measures this.
design: open_set
matcher: csu
keep: 1                   # paper A keeps every eigenvector
gallery: {visit: first, conditions: FA-LM, per_subject: 1, share: 0.5}
probe: {visit: later}
any_condition: true       # if the study lacks these conditions, take its commonest
same_session_fallback: true   # with no second week, FA against FB
