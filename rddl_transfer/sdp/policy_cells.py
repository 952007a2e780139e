"""The cells on which a policy can decide. It sees only the state, so it compares plain floats with cuts."""

from __future__ import annotations

import math

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.runtime.cells import CellIndex, TableAxis
from rddl_transfer.sdp.cell_model import CellModel
from rddl_transfer.xadd.axes import CutAxis, FiniteAxis, is_integral
from rddl_transfer.xadd.table import finite_axis

# Near a widened cut over several fluents a state has three possible rows, and these multiply.
MOST_ROWS_OF_A_CELL = 81


class PolicyCells:
    def __init__(self, model: CellModel, cells: np.ndarray) -> None:
        places, axes = model.subtask.places, []
        keys, distance = np.zeros((1, len(cells)), np.int64), np.zeros((1, len(cells)), int)
        for axis in model.grid.axes:
            coordinate = model.grid.coordinate(axis, cells)
            if isinstance(axis, FiniteAxis):
                axes.append(finite_axis(places[axis.fluent], axis.low, axis.size))
                keys = keys * axis.size + coordinate
                continue
            _, first, digits = np.unique(axis.position, return_index=True, return_inverse=True)
            edges = np.where(axis.is_cut[first], axis.low[first], np.nextafter(axis.low[first], math.inf))
            form = tuple((places[fluent], weight) for fluent, weight in axis.form)
            axes.append(TableAxis(form, edges[1:], np.arange(len(first))))
            shifts = _shifts(axis, model.rounding.widens_cuts)[:, None, coordinate]
            if len(keys) * len(shifts) > MOST_ROWS_OF_A_CELL:
                raise NotSymbolic("rounding decides too many comparisons over several fluents")
            rows = len(keys) * len(shifts)
            keys = (keys * len(first) + digits[coordinate] + shifts).reshape(rows, len(cells))
            distance = (distance + np.abs(shifts)).reshape(rows, len(cells))
        nearest_first = np.argsort(distance, axis=None, kind="stable")
        distinct, first = np.unique(keys.ravel()[nearest_first], return_index=True)
        self.index = CellIndex(tuple(axes), distinct if len(distinct) else np.zeros(1, np.int64))
        # For each row, the cell whose best action it takes: the very gap or cut, where that is among `cells`.
        self.deciding = nearest_first[first] % max(len(cells), 1)
        # The rows that a state in each cell may be looked up in, shaped (possibilities, cells).
        self.rows = distinct.searchsorted(keys)


def _shifts(axis: CutAxis, widens_cuts: bool) -> np.ndarray:
    """For each cell, how far from its own digit a comparison of floats can put a state."""
    if widens_cuts and not (axis.has_sides or is_integral(axis.form)):
        return np.outer([0, -1, 1], axis.is_cut)
    return axis.side[None]
