"""The eyes, registration and quality of stored shots."""
