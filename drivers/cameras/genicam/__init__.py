"""GenICam cameras, over a GenTL producer (`genicam`) or directly over GigE Vision (`gige`)."""
