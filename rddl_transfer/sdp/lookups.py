"""From a grid's cells to the cells that a state can be looked up in."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from rddl_transfer.model.expr import Expr
from rddl_transfer.sdp.rounding import Rounding
from rddl_transfer.sdp.spans import Envelope, Slopes, Spans
from rddl_transfer.xadd.axes import CutAxis, FiniteAxis, is_bare, is_integral
from rddl_transfer.xadd.table import FRINGE, Lookup


class TableLayout:
    """Cells that differ only in how rounding decides a comparison look alike, so a state gets their worst."""

    def __init__(self, spans: Spans, rounding: Rounding, states: Sequence[Expr], valid: np.ndarray) -> None:
        grid = spans.grid
        self._columns = {fluent: index for index, fluent in enumerate(states)}
        # A grid with a cell for every key is laid out whole. Any other is laid out cell by cell.
        listed = None if grid.keys is None else grid.cells_in_bounds()
        codes = keys = np.zeros(1, np.int64)
        lookups = []
        for axis in grid.axes:
            if isinstance(axis, FiniteAxis):
                cells = alike = np.arange(axis.size)
                lookups.append(
                    Lookup(((self._columns[axis.fluent], 1),), axis.low + cells[1:] - 0.5, cells, True)
                )
                own_codes = cells * grid.stride(axis)
            else:
                _, first, alike = np.unique(
                    3 * axis.position + axis.side, return_index=True, return_inverse=True
                )
                lookups.append(self._lookup(axis, first, rounding.radius, grid.rounds))
                own_codes = spans.encode(axis, first, np.append(first[1:], axis.size) - 1)
            if listed is None:
                codes = np.add.outer(codes, own_codes).ravel()
            else:
                digits = alike[grid.coordinate(axis, listed)]
                codes, keys = codes + own_codes[digits], keys * len(own_codes) + digits
        self.keys = None
        if listed is not None:
            self.keys, kept = np.unique(keys, return_index=True)
            codes = codes[kept]
        self.lookups, self.size = tuple(lookups), len(codes)
        is_valid = np.zeros(grid.size, bool)
        is_valid[valid] = True
        self._envelope = Envelope(spans, codes, lambda keys: is_valid[grid.locate(keys)])

    def arrange(
        self, lower: np.ndarray, upper: np.ndarray, slopes: Slopes
    ) -> tuple[np.ndarray, np.ndarray, Slopes]:
        envelope = self._envelope
        below, above = envelope.charges(slopes)
        return (
            envelope.extend(lower, below, np.minimum)[envelope.columns],
            envelope.extend(upper, above, np.maximum)[envelope.columns],
            {fluent: slope[envelope.columns] for fluent, slope in envelope.slopes(slopes).items()},
        )

    def _lookup(self, axis: CutAxis, first: np.ndarray, radius: float, rounds: bool) -> Lookup:
        form = tuple((self._columns[fluent], weight) for fluent, weight in axis.form)
        position, side, low = axis.position[first], axis.side[first], axis.low[first]
        is_cut, cells = position % 2 == 1, np.arange(len(first))
        above, near_below = np.nextafter(low, math.inf), np.nextafter(low - radius, -math.inf)
        past_near = np.nextafter(np.nextafter(low + radius, math.inf), math.inf)
        if is_integral(axis.form) or (radius == 0 and not rounds):
            return Lookup(form, np.where(is_cut, low, above)[1:], cells)
        if rounds:
            on_cut = np.select([(side < 0) | (not axis.has_sides), side == 0], [near_below, low], above)
            return Lookup(form, np.where(is_cut, on_cut, past_near)[1:], cells)
        # Each cut brings four bins: the fringe below it, the cut, the fringe above it and the next gap.
        edges = np.stack([near_below, low, above, past_near], axis=1)[is_cut].ravel()
        fringe = np.full(is_cut.sum(), FRINGE)
        bins = np.append(0, np.stack([fringe, cells[is_cut], fringe, cells[is_cut] + 1], axis=1))
        return Lookup(
            form, edges, bins, needs_lattice=None if is_bare(axis.form) else np.arange(len(bins)) % 4 == 2
        )
