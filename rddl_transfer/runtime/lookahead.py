"""Q from any V, by one exact step of the task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.chance_graph import ChanceGraph
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.parts import Part
from rddl_transfer.runtime.states import Columns, as_rows
from rddl_transfer.runtime.step_model import MeanReward, Transitions

# Enough to hide the cost of a NumPy call, and few enough for the columns to stay in the cache.
PAIRS_AT_ONCE = 2**17


class StateValues(ABC):
    """A function V of the state and the steps left. Each kind is a dataclass, as for a Part."""

    @abstractmethod
    def of(self, space: ActionSpace, states: np.ndarray) -> Callable[[int], np.ndarray]:
        """From steps left, 1 or more, to (N,) values. A state with no legal action is worth 0."""


@dataclass(frozen=True, eq=False)
class Lookahead(Part):
    """The expected reward plus the discounted mean of V, with no allowance for rounding or for tails."""

    transitions: Transitions
    reward: MeanReward
    following: StateValues
    objective: Objective
    # For each listed action, the first that has the same effects. None where they cannot be listed.
    alike: np.ndarray | None

    def values(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray | None, steps_left: np.ndarray
    ) -> np.ndarray:
        if actions is not None:
            return self._looking_ahead(space, list(self._given(space, states, actions)), steps_left)[0]
        assert self.alike is not None
        distinct, which = np.unique(self.alike, return_inverse=True)
        return self._looking_ahead(space, list(self._all(space, states, distinct)), steps_left).T[:, which]

    def _given(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray
    ) -> Iterator[tuple[Columns, Columns, np.ndarray]]:
        for first in range(0, max(len(states), 1), PAIRS_AT_ONCE):
            rows, chosen = states[first : first + PAIRS_AT_ONCE], actions[first : first + PAIRS_AT_ONCE]
            yield space.states.columns(rows), space.columns(chosen), space.is_legal(rows, chosen)[None]

    def _all(
        self, space: ActionSpace, states: np.ndarray, distinct: np.ndarray
    ) -> Iterator[tuple[Columns, Columns, np.ndarray]]:
        action, size = space.columns(distinct[:, None]), max(1, PAIRS_AT_ONCE // len(distinct))
        for first in range(0, max(len(states), 1), size):
            rows = states[first : first + size]
            yield space.states.columns(rows), action, space.legal(rows).T[distinct]

    @np.errstate(all="ignore")
    def _looking_ahead(
        self, space: ActionSpace, batches: list[tuple[Columns, Columns, np.ndarray]], steps_left: np.ndarray
    ) -> np.ndarray:
        """Each batch has the state's columns, the action's, and an (actions, states) mask of legal pairs."""
        values = np.hstack([self._rewards(state, action, legal) for state, action, legal in batches])
        steps_after = steps_left - 1 if self.objective.is_episode else steps_left
        if not steps_after.any():
            return values
        graph, levels, numbers = ChanceGraph(self.transitions, _free), [], []
        for state, action, legal in batches:
            successors = graph.successors(state, action, legal)
            levels.append(np.zeros(legal.shape, np.int16))
            numbers.append(np.zeros(legal.shape, np.int32))
            levels[-1][legal], numbers[-1][legal] = successors.levels, graph.add(successors)
        if not graph.states.count:
            return values
        edges, codes = graph.edges(), graph.states.keys
        nodes = edges.starts[np.hstack(levels)] + np.hstack(numbers)
        terminates, is_valid = self.transitions.terminal_and_valid(codes)
        going_on = np.flatnonzero(is_valid & ~terminates)
        reached = as_rows(self.transitions.codes.columns(graph.states.keys_of(going_on)), len(going_on))
        following, state_values = self.following.of(space, reached), np.zeros(graph.states.count)
        for steps in np.unique(steps_after[steps_after > 0]):
            state_values[going_on], asked = (
                self.objective.discount * following(int(steps)),
                steps_after == steps,
            )
            values[:, asked] += edges.means(state_values)[nodes[:, asked]]
        return values

    def _rewards(self, state: Columns, action: Columns, legal: np.ndarray) -> np.ndarray:
        if not legal.size:
            return np.zeros(legal.shape)
        mean, _ = self.reward.at(state, action, legal.shape, _free)
        return mean


def _free(outcomes: int) -> None:
    """At run time there is no budget."""
