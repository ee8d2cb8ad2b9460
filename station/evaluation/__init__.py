"""Experiments on a study, their metrics and the report."""
