"""Image algorithms: arrays in, values out. They use no device, study file or database."""
