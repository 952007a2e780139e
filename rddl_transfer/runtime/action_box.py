"""Joint actions that cannot be listed. An action is a row with a value for each action fluent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.constraints import Constraints, unboxed
from rddl_transfer.runtime.states import Columns, Generated, as_rows

# Floats hold every whole number up to here, so no action goes further.
LARGEST_WHOLE_ACTION = 2.0**53


@dataclass(frozen=True, eq=False)
class ActionBox(ActionSpace):
    """`repaired` takes any numbers as wishes. Where not all can be met, the stronger ones are."""

    # The range of each fluent over all states. An end may be infinite.
    low: np.ndarray
    high: np.ndarray
    is_whole: np.ndarray
    # max-nondef-actions, or the number of fluents if that is less.
    most_changed: int
    # Whether the no-op is known to be legal in every state.
    allows_idle: bool
    # From the state to the lowest value of each `limited` column, and then to the highest.
    limits: Generated | None = None
    limited: Sequence[int] = ()
    # The preconditions that are no such limit.
    constraints: Constraints | None = None

    @cached_property
    def default_row(self) -> np.ndarray:
        return np.array(list(self.defaults.values()), float)

    def checked(self, actions: ArrayLike, count: int) -> np.ndarray:
        rows = np.asarray(actions, float)
        if rows.shape not in ((count, len(self.low)), (1, len(self.low))):
            raise ValueError(f"expected actions of shape ({count}, {len(self.low)}), found {rows.shape}")
        return np.broadcast_to(rows, (count, len(self.low)))

    def columns(self, actions: np.ndarray) -> Columns:
        numbers = np.ascontiguousarray(actions.T)
        return [values != 0 if is_bool else values for values, is_bool in zip(numbers, self._is_bool)]

    def from_columns(self, columns: Columns, count: int) -> np.ndarray:
        return as_rows(columns, count)

    def as_dict(self, action: Any) -> dict[str, Any]:
        changed = {}
        for (name, default), value in zip(self.defaults.items(), np.asarray(action, float).tolist()):
            if value != default:
                # pyRDDLGym takes an enum value's index, with parameters or without.
                changed[name] = type(default)(value)
        return changed

    def bounds(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each fluent's lowest and highest value in these states. They broadcast to (N, K)."""
        if self.limits is None:
            return self._finite_box
        low, high = (np.tile(end, (len(states), 1)) for end in self._finite_box)
        with np.errstate(all="ignore"):
            ends = as_rows(self.limits(unboxed(self.states.columns(states))), len(states))
        columns = self._limited
        low[:, columns] = np.maximum(low[:, columns], ends[:, : len(columns)])
        high[:, columns] = np.minimum(high[:, columns], ends[:, len(columns) :])
        return np.where(self.is_whole, np.ceil(low), low), np.where(self.is_whole, np.floor(high), high)

    def is_legal(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        low, high = self.bounds(states)
        fits = (actions >= low) & (actions <= high) & (self._rounded(actions) == actions)
        return fits.all(axis=1) & ~self._breaks(states, actions)

    def repaired(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        low, high = self.bounds(states)
        wishes = np.where(actions == actions, actions, self.default_row)
        # A limit that is undefined allows nothing, and must not make the action undefined too.
        actions = np.fmin(np.fmax(self._rounded(wishes), low), high)
        if self.constraints is None and self.most_changed == len(self.low):
            return actions
        rest = np.fmin(np.fmax(self.default_row, low), high)
        # A wish beyond the end at which the default lies is weaker than none.
        pull = (wishes - self.default_row) / self._widths
        strength = np.where(self._inward == 0, np.abs(pull), pull * self._inward)
        if self.most_changed < len(self.low):
            # A fluent whose default is out of bounds must change, so it comes first.
            priority = np.where(
                rest == self.default_row, np.where(actions != rest, strength, -np.inf), np.inf
            )
            ranks = np.argsort(-priority, axis=1, kind="stable").argsort(axis=1)
            actions = np.where(ranks < self.most_changed, actions, rest)
        if self.constraints is not None:
            with np.errstate(all="ignore"):
                self._mend(self.constraints, states, actions, rest, strength, (low, high))
        return actions

    def can_act(self, states: np.ndarray) -> np.ndarray:
        if self.allows_idle or (self.limits is None and self.constraints is None):
            return np.ones(len(states), bool)
        return self.is_legal(states, self.idle(states))

    def random(self, states: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Uniform between two bounds. Where one is missing, the tail is a Cauchy draw's."""
        low, high = self.bounds(states)
        uniforms = generator.random((len(states), len(self.low)))
        half = self.is_whole / 2
        has_low, has_high = low > -LARGEST_WHOLE_ACTION, high < LARGEST_WHOLE_ACTION
        tail = np.tan(np.pi * (uniforms - 0.5))
        with np.errstate(all="ignore"):
            wishes = np.select(
                [has_low & has_high, has_low, has_high],
                [low - half + uniforms * (high - low + 2 * half), low + abs(tail), high - abs(tail)],
                self.default_row + tail,
            )
        return self.repaired(states, wishes)

    def _mend(
        self,
        constraints: Constraints,
        states: np.ndarray,
        actions: np.ndarray,
        rest: np.ndarray,
        strength: np.ndarray,
        bounds: tuple[np.ndarray, np.ndarray],
    ) -> None:
        """Change the actions that break a constraint: first do less, then do more, and at last search."""
        rows = np.flatnonzero(self._breaks(states, actions))
        if not len(rows):
            return
        rest, low, high = (np.broadcast_to(part, actions.shape) for part in (rest, *bounds))
        state = self.states.columns(states[rows])
        actions[rows] = constraints.slide(state, actions[rows], rest[rows], strength[rows])
        rows = rows[self._breaks(states[rows], actions[rows]) & (low[rows] <= high[rows]).all(axis=1)]
        if not len(rows):
            return
        far = np.where((actions < rest) | (rest == high), low, high)
        far = np.where(abs(far) < LARGEST_WHOLE_ACTION, far, actions)[rows]
        state = self.states.columns(states[rows])
        actions[rows] = constraints.slide(state, actions[rows], far, -strength[rows])
        rows = rows[self._breaks(states[rows], actions[rows])]
        if not len(rows):
            return
        state = self.states.columns(states[rows])
        actions[rows] = constraints.search(
            state, actions[rows], low[rows], high[rows], self.default_row, self.most_changed
        )
        # `can_act` goes by the no-op's repair, so that is the last resort of any other wish.
        rows = rows[self._breaks(states[rows], actions[rows]) & strength[rows].any(axis=1)]
        if len(rows):
            actions[rows] = self.idle(states[rows])

    def _breaks(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Whether each action breaks a constraint or max-nondef-actions."""
        breaks = (actions != self.default_row).sum(axis=1) > self.most_changed
        if self.constraints is not None:
            with np.errstate(all="ignore"):
                breaks |= self.constraints.amounts(self.states.columns(states), actions).any(axis=1)
        return breaks

    def _rounded(self, actions: np.ndarray) -> np.ndarray:
        return np.where(self.is_whole, np.rint(actions), actions) if self.is_whole.any() else actions

    @cached_property
    def _finite_box(self) -> tuple[np.ndarray, np.ndarray]:
        largest = np.where(self.is_whole, LARGEST_WHOLE_ACTION, np.finfo(float).max)
        return np.maximum(self.low, -largest), np.minimum(self.high, largest)

    @cached_property
    def _widths(self) -> np.ndarray:
        widths = self.high - self.low
        return np.where(np.isfinite(widths) & (widths > 0), widths, 1.0)

    @cached_property
    def _inward(self) -> np.ndarray:
        """1 or -1 for a fluent that can leave its default in only that direction, and otherwise 0."""
        return (self.default_row <= self.low) * 1.0 - (self.default_row >= self.high)

    @cached_property
    def _limited(self) -> np.ndarray:
        return np.array(self.limited, int)

    @cached_property
    def _is_bool(self) -> list[bool]:
        return [isinstance(default, bool) for default in self.defaults.values()]
