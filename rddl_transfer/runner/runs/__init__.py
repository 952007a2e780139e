"""A run on disk, and the agents in it. Nothing here needs torch."""
