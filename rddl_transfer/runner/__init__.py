"""Training on an artifact. It knows the generated modules and no compiler stage."""
