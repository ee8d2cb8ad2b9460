title: Training set
description: >-
  How the size of the training set matters, and how much it helps to train on the very images that
  are enrolled. Paper A argues both points in its section 11, and gives no figures.
design: training_set
matcher: csu
keep: 1                   # paper A keeps every eigenvector
gallery: {visit: first, conditions: FA-LF, per_subject: 1}
probe: {visit: later, conditions: FA-LF}
any_condition: true       # if the study lacks these conditions, take its commonest
same_session_fallback: true   # with no second week, FA against FB
