"""The discounted expectation, one step on, of a function that is linear within each cell."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rddl_transfer.sdp.boxes import Envelope
from rddl_transfer.sdp.cell_model import CellModel
from rddl_transfer.sdp.enclosures import Enclosure
from rddl_transfer.sdp.regression import Transitions

# Below this many multiplications, importing SciPy costs more than its faster product saves.
WORTH_SCIPY = 4e7
# What a call into NumPy costs, and a backup's work for each row, in multiplications.
OVERHEAD_OF_A_BACKUP, COST_OF_A_ROW = 10_000, 4
# A slope is gathered, weighed and summed, where an intercept takes one step of a sparse product.
COST_OF_A_SLOPE = 4


class Bellman:
    """Functions are given on the whole grid, and results on the rows of `transitions`."""

    def __init__(self, transitions: Transitions, model: CellModel, multiplications: float) -> None:
        """`multiplications` is about how many the caller will ask of this and of others like it."""
        self.row_count, self._leaks = transitions.row_count, transitions.leaks
        self._cell_count = model.grid.size
        self._envelope = Envelope(model.boxes, transitions.codes, model.grid.may_hold_states)
        self._rows, self._weights = transitions.rows, model.objective.discount * transitions.chance
        matrix = model.regression.piece_matrix()
        # For each sloped fluent, the weights of its next value on each sloped fluent, and then its offset.
        self._pieces = {fluent: (matrix.T, transitions.pieces[fluent]) for fluent in model.sloped}
        self._product = self._sparse_product() if multiplications >= WORTH_SCIPY else self._plain_product

    @property
    def work(self) -> int:
        """The multiplications of one `expect`."""
        size, slopes = len(self._rows) + len(self._envelope.members), len(self._pieces)
        per_transition = 1 + COST_OF_A_SLOPE * slopes * (slopes + 1)
        return size * per_transition + COST_OF_A_ROW * self.row_count + OVERHEAD_OF_A_BACKUP

    def can_leave(self, live: np.ndarray) -> bool:
        """Whether a step can end the episode, or lead to a cell other than these."""
        is_live = np.zeros(self._cell_count, bool)
        is_live[live] = True
        columns = self._envelope.columns
        stays = is_live[columns[columns < len(is_live)]].all() and is_live[self._envelope.members].all()
        return self._leaks or not stays

    def expect(self, value: Enclosure) -> Enclosure:
        value = self._envelope.extend(value)
        if not value.slopes:
            return value.map(self._product)
        totals = np.zeros((len(value.slopes) + 1, self.row_count))
        for fluent, slope in value.slopes.items():
            reached = self._weights * slope[self._envelope.columns]
            weights, ids = self._pieces[fluent]
            for total, coefficients in zip(totals, weights):
                if coefficients.any():
                    total += self._row_sums(reached * coefficients[ids])
        slopes = dict(zip(value.slopes, totals))
        return value.with_intercepts(lambda intercepts: self._product(intercepts) + totals[-1], slopes)

    def _plain_product(self, values: np.ndarray) -> np.ndarray:
        return self._row_sums(self._weights * values.take(self._envelope.columns))

    def _sparse_product(self) -> Callable[[np.ndarray], np.ndarray]:
        from scipy.sparse import csr_array

        starts = np.searchsorted(self._rows, np.arange(self.row_count + 1)).astype(np.int32)
        shape = (self.row_count, self._envelope.width)
        return csr_array((self._weights, self._envelope.columns, starts), shape).dot

    def _row_sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._rows, values, self.row_count).astype(float, copy=False)
