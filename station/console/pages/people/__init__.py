"""The People page: the roster, consent and appointments."""
