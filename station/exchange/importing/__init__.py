"""Import of shots from manifests and directories."""
