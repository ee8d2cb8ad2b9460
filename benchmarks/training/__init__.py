"""Training of the networks in `station.algorithms.inference`."""
