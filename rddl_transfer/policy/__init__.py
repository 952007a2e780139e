"""Source policies: reading them, and extracting them from a Q-function."""
