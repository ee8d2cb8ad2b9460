"""The `station` command. Heavy imports stay inside the command that needs them."""
