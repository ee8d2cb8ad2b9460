"""Documents for running a session: barcode cards and the attendance sheet."""
