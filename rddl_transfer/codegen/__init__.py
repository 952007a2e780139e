"""Ground expressions to NumPy functions."""
