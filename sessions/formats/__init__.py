"""File parsers that use no database."""
