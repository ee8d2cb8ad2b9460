"""USB video class cameras: webcams and thermal cores."""
