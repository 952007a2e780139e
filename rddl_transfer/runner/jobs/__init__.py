"""A run cut into jobs of a few seconds, and the process that hands them out."""
