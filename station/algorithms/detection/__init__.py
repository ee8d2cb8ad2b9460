"""Face and eye detection in visible and thermal images."""
