"""Buffering, timing and reconnection for any camera."""
