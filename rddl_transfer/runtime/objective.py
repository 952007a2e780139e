"""What a value is the expectation of."""

from dataclasses import dataclass
from functools import cached_property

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

    @cached_property
    def _whole_horizon(self) -> np.ndarray:
        return np.array([self.horizon])

    @cached_property
    def is_episode(self) -> bool:
        return self.name == "episode"

    def steps_left(self, given: ArrayLike | None, count: int) -> np.ndarray:
        """An (N,) array. Under `discounted` the clock stands still at the horizon."""
        if given is None or not self.is_episode:
            return self._whole_horizon.repeat(count)
        given = np.asarray(given)
        steps = given.astype(np.int64, copy=False)
        is_whole = steps is given or (steps == given).all()
        if not (is_whole and steps.min(initial=1) >= 1 and steps.max(initial=1) <= self.horizon):
            raise ValueError(f"steps_left must be a whole number from 1 to {self.horizon}")
        return steps if steps.shape == (count,) else np.broadcast_to(steps, count).copy()

    def total_weight(self, steps_left: ArrayLike) -> np.ndarray:
        """The return of a reward of 1 in every step."""
        steps = np.asarray(steps_left, float)
        if not self.is_episode:
            return np.full(steps.shape, 1 / (1 - self.discount))
        return steps if self.discount == 1 else (1 - self.discount**steps) / (1 - self.discount)
