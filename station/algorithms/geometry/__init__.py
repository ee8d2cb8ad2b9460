"""Camera calibration, registration and warping."""
