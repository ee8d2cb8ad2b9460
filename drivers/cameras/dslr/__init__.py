"""Tethered cameras, through gphoto2."""
