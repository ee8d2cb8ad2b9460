"""The checks of `station doctor`."""
