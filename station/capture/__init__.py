"""Visits, live identification, calibration and rig setup, with no user interface."""
