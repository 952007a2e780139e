"""A Q-function that is linear within each cell: an XADD as arrays."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.cells import CellIndex
from rddl_transfer.runtime.parts import Part

# Up to so many values, a table is spread out to a column for each joint action, which saves a step.
LARGEST_SPREAD = 2**22
# Covers the rounding of slope times fluent, where an unbounded fluent is huge.
SLOPE_MARGIN = 1e-12


@dataclass(frozen=True, eq=False)
class Table(Part):
    """`intercepts[layer, row, column] + sum(slopes[j][layer, row, column] * state[j])` bounds Q.

    The layer is `steps_left - 1`, or 0 if there is only one. A state in a fringe gets `fringe_values[layer]`.
    """

    cells: CellIndex
    # The column of each listed joint action. Where actions are rows of values, the index of their columns.
    columns: np.ndarray | CellIndex
    # Each layer's intercepts less those of the layer before, in whole units. They compress well.
    increments: np.ndarray
    unit: float
    slopes: dict[int, np.ndarray]
    fringe_values: np.ndarray
    # How far the values may lie from Q, and the greatest absolute value in a bounded cell.
    slack: float
    largest: float
    is_upper: bool = False

    @property
    def intercepts(self) -> np.ndarray:
        intercepts = self.increments * self.unit
        for before, layer in pairwise(intercepts):
            layer += before
        return intercepts

    def in_fringe(self, states: np.ndarray) -> np.ndarray:
        return self.cells.rows(states) >= self.cells.row_count

    def values(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray | None, steps_left: np.ndarray
    ) -> np.ndarray:
        rows = self.cells.rows(states)
        if len(self.increments) > 1:
            rows = np.minimum(rows, self.cells.row_count) + (steps_left - 1) * (self.cells.row_count + 1)
        if actions is not None:
            intercepts, slopes = self._flat
            places = np.minimum(rows, len(intercepts) - 1), self._columns_of(actions)
            values = intercepts[places]
            for fluent, slope in slopes.items():
                values += self._with_margin(slope[places] * states[:, fluent])
            return values
        intercepts, slopes = self._spread or self._flat
        values = intercepts.take(rows, axis=0, mode="clip")
        for fluent, slope in slopes.items():
            values += self._with_margin(slope.take(rows, axis=0, mode="clip") * states[:, fluent, None])
        return values if self._spread else values.take(np.asarray(self.columns), axis=1)

    def _with_margin(self, term: np.ndarray) -> np.ndarray:
        return term * (1 + np.sign(term) * (SLOPE_MARGIN if self.is_upper else -SLOPE_MARGIN))

    def _columns_of(self, actions: np.ndarray) -> np.ndarray:
        if isinstance(self.columns, np.ndarray):
            return self.columns[actions]
        # Only an illegal action has no column.
        return self.columns.rows(actions) % self.columns.row_count

    @cached_property
    def _flat(self) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """The layers one below the other, each followed by its row for the fringe."""
        layers, rows, columns = self.increments.shape

        def stacked(values: np.ndarray, last: np.ndarray | float) -> np.ndarray:
            padded = np.empty((layers, rows + 1, columns))
            padded[:, :rows], padded[:, rows] = values, last
            return padded.reshape(-1, columns)

        slopes = {fluent: stacked(slope, 0.0) for fluent, slope in self.slopes.items()}
        return stacked(self.intercepts, self.fringe_values[:, None]), slopes

    @cached_property
    def _spread(self) -> tuple[np.ndarray, dict[int, np.ndarray]] | None:
        assert isinstance(self.columns, np.ndarray)
        intercepts, slopes = self._flat
        if np.array_equal(self.columns, np.arange(intercepts.shape[1])):
            return intercepts, slopes
        if len(intercepts) * len(self.columns) > LARGEST_SPREAD:
            return None
        spread = {fluent: slope.take(self.columns, axis=1) for fluent, slope in slopes.items()}
        return intercepts.take(self.columns, axis=1), spread
