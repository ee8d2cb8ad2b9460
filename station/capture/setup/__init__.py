"""Interactive rig setup: choosing, previewing and adjusting devices, and writing rig.yaml."""
