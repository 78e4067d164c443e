"""New true and false statements from a first-order library (Chvalovský, Gauthier and Urban)."""
