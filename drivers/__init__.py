"""Cameras and lamps: the driver interface, streaming, and a driver for each device family."""
