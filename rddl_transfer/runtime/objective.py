"""What a value is the expectation of."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Objective:
    """`episode` sums the rewards of the steps that are left. `discounted` sums them for ever.

    `horizon` is the instance's under both.
    """

    name: str
    discount: float
    horizon: int

    @property
    def is_episode(self) -> bool:
        return self.name == "episode"

    def steps_left(self, given: ArrayLike | None, count: int) -> np.ndarray:
        """An (N,) array. Under `discounted` the clock stands still at the horizon."""
        if given is None or not self.is_episode:
            return np.full(count, self.horizon)
        steps = np.broadcast_to(given, count)
        if not ((steps >= 1) & (steps <= self.horizon) & (steps % 1 == 0)).all():
            raise ValueError(f"steps_left must be a whole number from 1 to {self.horizon}")
        return steps.astype(np.int64)

    def total_weight(self, steps_left: ArrayLike) -> np.ndarray:
        """The return of a reward of 1 in every step."""
        steps = np.asarray(steps_left, float)
        if not self.is_episode:
            return np.full(steps.shape, 1 / (1 - self.discount))
        return steps if self.discount == 1 else (1 - self.discount**steps) / (1 - self.discount)
