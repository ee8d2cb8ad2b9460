"""Exports: the shots of consenting subjects, in the layouts that other tools read."""
