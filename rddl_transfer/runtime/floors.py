"""Proven floors on the rewards that can follow a state."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class RewardFloors:
    """From a state inside box i, the first reward is at least `first[i]`, and each later one `later[i]`.

    A box bounds the fluents in `columns` by a row of `low` and of `high`. The first that fits counts.
    """

    columns: np.ndarray
    low: np.ndarray
    high: np.ndarray
    first: np.ndarray
    later: np.ndarray
    # No reward is above this, which may be inf.
    highest: float

    def at(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first and the later floor of each state. They are -inf outside every box."""
        values = states[:, None, self.columns]
        inside = np.all((self.low <= values) & (values <= self.high), axis=2)
        box, is_covered = inside.argmax(axis=1), inside.any(axis=1)
        return np.where(is_covered, self.first[box], -np.inf), np.where(is_covered, self.later[box], -np.inf)
