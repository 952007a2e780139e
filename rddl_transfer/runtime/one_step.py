"""Q for actions that cannot be listed: one exact step of some fluents, and then a table of V over them."""

import math
from dataclasses import dataclass

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.masses import MASSES
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.parts import Part
from rddl_transfer.runtime.states import Generated
from rddl_transfer.runtime.tables import Table

# Few enough for the arrays of one batch to stay in the processor's cache.
SUCCESSORS_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class OneStep(Part):
    # From the state, the action and the drawn values to: whether the episode goes on, the next value of each
    # fluent, each weighted reward term, and the parameters of each draw.
    step: Generated
    # The state columns of those fluents. `following` knows them by their places here.
    fluents: tuple[int, ...]
    term_count: int
    # For each draw: its distribution, how many parameters it has, and its value in each joint outcome.
    draws: tuple[tuple[str, int, np.ndarray], ...]
    following: Table
    objective: Objective
    # Taken off for rounding, as a share of all that is summed, and for the tails of counting draws.
    relative_error: float
    charge: float
    slack: float
    largest: float

    def in_fringe(self, states: np.ndarray) -> np.ndarray:
        return self.following.in_fringe(states[:, list(self.fluents)])

    def values(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray | None, steps_left: np.ndarray
    ) -> np.ndarray:
        assert actions is not None
        width = max((len(drawn) for _, _, drawn in self.draws), default=1)
        values, size = np.empty(len(states)), max(1, SUCCESSORS_AT_ONCE // width)
        for first in range(0, len(states), size):
            batch = slice(first, first + size)
            values[batch] = self._expected(space, states[batch], actions[batch], steps_left[batch], width)
        return values

    @np.errstate(all="ignore")
    def _expected(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray, steps_left: np.ndarray, width: int
    ) -> np.ndarray:
        shape, drawn = (width, len(states)), [values[:, None] for _, _, values in self.draws]
        results = iter(self.step(space.states.columns(states), space.columns(actions), drawn))
        goes_on, successors = next(results), np.empty((*shape, len(self.fluents)))
        for place in range(len(self.fluents)):
            successors[..., place] = next(results)
        terms = [next(results) for _ in range(self.term_count)]
        chance = np.ones(shape)
        for (name, parameter_count, _), values in zip(self.draws, drawn):
            chance *= MASSES[name](values.astype(float), *(next(results) for _ in range(parameter_count)))
        steps_after = np.broadcast_to(steps_left - 1 if self.objective.is_episode else steps_left, shape)
        count = math.prod(shape)
        later = self.following.values(
            space, successors.reshape(count, -1), np.zeros(count, int), np.maximum(steps_after, 1).ravel()
        )
        terms.append(np.where(goes_on & (steps_after > 0), self.objective.discount * later.reshape(shape), 0))
        lowered = sum(term - self.relative_error * np.abs(term) for term in terms)
        return (chance * np.where(chance > 0, lowered, 0.0)).sum(axis=0) - self.charge
