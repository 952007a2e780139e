"""Many rewards at once: the rows, the policies found so far, and the folder that keeps them."""
