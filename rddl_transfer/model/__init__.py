"""The ground task: expressions, dependencies, joint actions, pairing and the diff."""
