"""A simulated study to look at, and to train operators on."""
