"""The Setup page, which chooses and adjusts the devices and writes rig.yaml."""
