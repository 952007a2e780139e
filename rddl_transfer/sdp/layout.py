"""From a grid's cells to the rows that a state can be looked up in."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from rddl_transfer.model.expr import Expr
from rddl_transfer.runtime.cells import CellIndex, TableAxis
from rddl_transfer.sdp.boxes import Boxes, Envelope
from rddl_transfer.sdp.enclosures import Enclosure
from rddl_transfer.sdp.rounding import Rounding
from rddl_transfer.xadd.axes import FiniteAxis
from rddl_transfer.xadd.table import finite_axis


class TableLayout:
    """Cells that differ only in how rounding decides a comparison look alike, so a state gets their worst."""

    def __init__(
        self, boxes: Boxes, rounding: Rounding, places: Mapping[Expr, int], valid: np.ndarray
    ) -> None:
        grid = boxes.grid
        # A grid with a cell for every key is laid out whole. Any other is laid out cell by cell.
        listed = None if grid.keys is None else grid.cells_in_bounds()
        codes = keys = np.zeros(1, np.int64)
        axes = []
        for axis in grid.axes:
            if isinstance(axis, FiniteAxis):
                alike = np.arange(axis.size)
                axes.append(finite_axis(places[axis.fluent], axis.low, axis.size))
                own_codes = alike * grid.stride(axis)
            else:
                _, first, alike = np.unique(
                    3 * axis.position + axis.side, return_index=True, return_inverse=True
                )
                form = tuple((places[fluent], weight) for fluent, weight in axis.form)
                axes.append(TableAxis(form, *rounding.bins(axis, first)))
                own_codes = boxes.encode(axis, first, np.append(first[1:], axis.size) - 1)
            if listed is None:
                codes = np.add.outer(codes, own_codes).ravel()
            else:
                digits = alike[grid.coordinate(axis, listed)]
                codes, keys = codes + own_codes[digits], keys * len(own_codes) + digits
        self.cells = CellIndex(tuple(axes))
        if listed is not None:
            keys, kept = np.unique(keys, return_index=True)
            self.cells, codes = CellIndex(tuple(axes), keys), codes[kept]
        self._is_identity = np.array_equal(codes, np.arange(grid.size))
        is_valid = np.zeros(grid.size, bool)
        is_valid[valid] = True
        self._envelope = Envelope(boxes, codes, lambda keys: is_valid[grid.locate(keys)])

    def arrange(self, value: Enclosure) -> Enclosure:
        """The last dimension goes from cells to rows."""
        if self._is_identity:
            return value
        return self._envelope.extend(value).map(lambda array: array.take(self._envelope.columns, axis=-1))
