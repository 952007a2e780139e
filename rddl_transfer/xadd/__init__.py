"""Piecewise-linear functions, as arrays over cells and as decision diagrams."""
