"""Quality measures of a shot, and the faults derived from them."""
