"""A policy that looks up the cell of the state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.cells import CellIndex
from rddl_transfer.runtime.policies import Policy


@dataclass(frozen=True, eq=False)
class CellChoice:
    """The action fluents at `places` take the values `options[chosen[layer, row]]`.

    The layer is `steps_left - 1`, or 0 if there is only one.
    """

    cells: CellIndex
    places: tuple[int, ...]
    options: np.ndarray
    chosen: np.ndarray

    def action_values(self, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        # No episode goes on from a state that has no row, so any option will do there.
        rows = self.cells.rows(states) % self.cells.row_count
        return self.options[self.chosen[steps_left - 1 if len(self.chosen) > 1 else 0, rows]]


@dataclass(frozen=True, eq=False)
class CellPolicy(Policy):
    """Each choice sets action fluents of its own. The others keep their defaults."""

    choices: Sequence[CellChoice]

    def act(self, space: ActionSpace, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        columns = [np.asarray(default, float) for default in space.defaults.values()]
        for choice in self.choices:
            for place, values in zip(choice.places, choice.action_values(states, steps_left).T):
                columns[place] = values
        return space.repaired(states, space.from_columns(columns, len(states)))
