"""RDDL text to and from a checked syntax tree."""
