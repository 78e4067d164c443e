"""Finding and reading inputs; naming and writing outputs."""
