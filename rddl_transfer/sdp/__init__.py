"""Symbolic policy evaluation with a proven error."""
