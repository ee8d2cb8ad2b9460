"""The study's record: catalogue, raw files, roster, consent and their safe keeping."""
