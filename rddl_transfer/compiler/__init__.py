"""The commands `diff` and `compile`: the stages in order, and what they write."""
