"""Copies of a study: backup, restore, salvage, merge and verification."""
