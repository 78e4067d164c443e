"""Commands that print the manual's figures: python -m benchmarks.NAME."""
