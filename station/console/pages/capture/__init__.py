"""The page on which visits are run."""
