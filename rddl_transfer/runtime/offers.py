"""The listed actions that are worth weighing: those in which every fluent that is set can have an effect."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace


@dataclass(frozen=True, eq=False)
class Conjunctions:
    # A row for each: 1 for the bools that must be true, and -1 for those that must be false.
    signs: np.ndarray

    @cached_property
    def _true_needed(self) -> np.ndarray:
        return (self.signs > 0).sum(axis=1, keepdims=True, dtype=np.float32)

    def hold(self, flags: np.ndarray) -> np.ndarray:
        """`flags` and the result have a column for each state."""
        return self.signs @ flags == self._true_needed


@dataclass(frozen=True, eq=False)
class Offer:
    """A guarded action fluent has an effect only where one of its conjunctions holds."""

    # The indices of the actions that some state offers.
    actions: np.ndarray
    # For each listed action, the place among those of the one that does the same.
    places: np.ndarray
    # The columns of the state's bools.
    flags: np.ndarray
    conjunctions: Conjunctions
    # (guarded fluents, conjunctions): 1 where the conjunction is one of the fluent's.
    guards: np.ndarray
    # (actions, guarded fluents): 1 where the action sets the fluent.
    sets: np.ndarray

    def masked(self, scores: np.ndarray, space: ActionSpace, states: np.ndarray) -> np.ndarray:
        """The (actions, N) scores, with -inf for an action that is illegal or does something in vain."""
        if space.has_conditions:
            scores = np.where(space.legal(states).T[self.actions], scores, -np.inf)
        if len(self.guards):
            held = self.conjunctions.hold(states.T[self.flags].astype(np.float32))
            is_vain = self.guards @ held.astype(np.float32) == 0
            scores = np.where(self.sets @ is_vain.astype(np.float32) == 0, scores, -np.inf)
        return scores
