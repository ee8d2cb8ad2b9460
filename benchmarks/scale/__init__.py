"""Every feature at three sizes of study, through the command line, Python and the console."""
