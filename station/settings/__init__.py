"""The models of study.yaml and protocol.yaml, the YAML loader, and the shipped files."""
