"""Bounds on a Q-function, put together from parts and rollouts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.parts import Part, Sampler
from rddl_transfer.runtime.policies import Policy


@dataclass(frozen=True, eq=False)
class IntLimit:
    """From a state with a greater int in one of these columns, pyRDDLGym's ints may wrap around."""

    columns: np.ndarray
    size: float
    # The value there, which claims nothing.
    value: float

    def apply(self, states: np.ndarray, values: np.ndarray) -> None:
        values[(np.abs(states[:, self.columns]) > self.size).any(axis=1)] = self.value


@dataclass(frozen=True, eq=False)
class Sum:
    """One policy's value: the known parts, rollouts for the other terms, and a shift for rounding."""

    parts: Sequence[Part]
    rollouts: Sampler | None = None
    shift: float = 0.0
    limit: IntLimit | None = None

    def with_cost(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray | None, steps_left: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | int]:
        if self.parts:
            values = self.parts[0].values(space, states, actions, steps_left)
        else:
            values = np.zeros(space.legal(states).shape if actions is None else len(states))
        for part in self.parts[1:]:
            values += part.values(space, states, actions, steps_left)
        if self.shift:
            values += self.shift
        if self.limit:
            self.limit.apply(states, values)
        if space.has_conditions:
            values[~(space.legal(states) if actions is None else space.is_legal(states, actions))] = -np.inf
        if self.rollouts is None:
            return values, 0
        legal, costs = np.nonzero(values > -np.inf), np.zeros(values.shape, np.int64)
        rows, taken = legal[0], legal[1] if actions is None else actions[legal[0]]
        sampled, costs[legal] = self.rollouts.values(space, states[rows], taken, steps_left[rows])
        values[legal] += sampled
        return values, costs


@dataclass(frozen=True, eq=False)
class Greatest(Policy):
    """The greatest of several sums. As a policy it is greedy on that."""

    sums: Sequence[Sum]

    def with_cost(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray | None, steps_left: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | int]:
        values, costs = self.sums[0].with_cost(space, states, actions, steps_left)
        for other in self.sums[1:]:
            more, cost = other.with_cost(space, states, actions, steps_left)
            values, costs = np.maximum(values, more), costs + cost
        return values, costs

    def act(self, space: ActionSpace, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return self.with_cost(space, states, None, steps_left)[0].argmax(axis=1)


def query(
    space: ActionSpace,
    objective: Objective,
    states: ArrayLike,
    actions: ArrayLike | None,
    steps_left: ArrayLike | None,
) -> tuple[ActionSpace, np.ndarray, np.ndarray | None, np.ndarray]:
    """A caller's arguments, checked, as `with_cost` takes them."""
    states = space.states.checked(states)
    if actions is None and not space.is_listed:
        raise ValueError("this task's actions cannot be listed: pass an (N, K) array of ACTION_FLUENTS")
    taken = None if actions is None else space.checked(actions, len(states))
    return space, states, taken, objective.steps_left(steps_left, len(states))
