"""A seeded scene with two cameras and three lamps."""
