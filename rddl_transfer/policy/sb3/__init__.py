"""Stable-Baselines3 models as teachers. A model that cannot be read with certainty is refused."""
