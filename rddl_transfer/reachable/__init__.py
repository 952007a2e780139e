"""The exact solver on the states that the start can reach. docs/exact.md describes it."""
