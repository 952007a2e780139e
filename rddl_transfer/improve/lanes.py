"""Episodes side by side. One that ends makes room for another, from the start or from a rare state."""

from __future__ import annotations

import numpy as np

from rddl_transfer.improve.model import FURTHEST_SIGHT, Model
from rddl_transfer.improve.restarts import Restarts

# The share of episodes that begin in a rare state, at the start of a run and at its end.
FIRST_RESTARTS, LAST_RESTARTS = 0.8, 0.25
# An episode in which no action has made a difference for two steps is dropped with this chance.
BOREDOM = 0.4


class Lanes:
    def __init__(self, model: Model, restarts: Restarts, count: int, generator: np.random.Generator) -> None:
        self._model, self._restarts, self._generator = model, restarts, generator
        self.fluents, self.steps_left = np.repeat(model.start, count, axis=1), self._any_time(count)
        self._had_choice = np.ones(count, bool)

    def advance(
        self, following: np.ndarray, lives: np.ndarray, has_choice: np.ndarray, heat: float
    ) -> np.ndarray:
        """Move on to `following`. The result is a mask of the lanes that keep their episode."""
        objective, chances = self._model.objective, self._generator.random((3, len(lives)))
        goes_on = lives & (has_choice | self._had_choice | (chances[0] >= BOREDOM))
        if self._model.is_endless:
            goes_on &= chances[1] >= 1 / min(objective.horizon, FURTHEST_SIGHT)
        self._had_choice = has_choice | ~goes_on
        self.fluents = np.where(goes_on, following, self._model.start)
        self.steps_left = np.where(goes_on, self.steps_left - objective.is_episode, objective.horizon)
        restarted = np.flatnonzero(~goes_on & (chances[2] < min(FIRST_RESTARTS, LAST_RESTARTS + heat)))
        if len(restarted) and not self._restarts.is_empty:
            self.fluents[:, restarted], steps_left = self._restarts.draw(len(restarted), self._generator)
            # More time lets a chain of restarts get further than any one episode has.
            times = self._any_time(len(restarted))
            self.steps_left[restarted] = times if self._model.is_endless else np.maximum(steps_left, times)
        return goes_on

    def _any_time(self, count: int) -> np.ndarray:
        """A long episode's clock matters mostly near its end."""
        horizon, shares = self._model.objective.horizon, self._generator.random(count)
        if not self._model.objective.is_episode:
            return np.full(count, horizon)
        return np.ceil(horizon**shares if self._model.is_endless else horizon * (1 - shares)).astype(int)
