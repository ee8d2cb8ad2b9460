"""The SQLite catalogue, the raw files and the cache."""
