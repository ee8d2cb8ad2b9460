"""The operator's desktop console. It shows the runner's state and decides nothing."""
