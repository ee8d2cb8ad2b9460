"""The designs that an experiment can name. Each creates trials, and presents their results."""
