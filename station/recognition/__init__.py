"""A study's gallery: cached features, training, identity checks and identification."""
