"""The pages of the console's window."""
