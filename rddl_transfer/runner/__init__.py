"""Training on an artifact: the five methods, the jobs that they run in, and the run that they leave."""
