"""Stored calibrations, their inputs and their figures."""
