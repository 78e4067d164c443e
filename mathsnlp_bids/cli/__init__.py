"""Arguments in, exit code out. Heavy imports wait until a command runs."""
