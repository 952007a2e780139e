"""Successors that are known only to lie in a box of cells. A backup takes the worst cell of the box.

A code packs the key of the widest cell of the box with how far the box extends on each axis.
Codes of different axes add up.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.expr import Expr
from rddl_transfer.xadd.axes import CutAxis
from rddl_transfer.xadd.grid import Grid, runs

MOST_MEMBERS = 2**24
Slopes = dict[Expr, np.ndarray]


class Spans:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        key_bits = grid.key_count.bit_length()
        self.key_mask = 2**key_bits - 1
        self._bits = (62 - key_bits) // max(1, len(grid.cut_axes))
        self._shift = {axis: key_bits + i * self._bits for i, axis in enumerate(grid.cut_axes.values())}
        self._extents: dict[CutAxis, dict[tuple[int, int], int]] = {axis: {(0, 0): 0} for axis in self._shift}

    def encode(self, axis: CutAxis, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        first = np.minimum(first, axis.size - 1)
        codes = first.astype(np.int64) * self.grid.stride(axis)
        widths, extents = axis.high - axis.low, self._extents[axis]
        for index in np.flatnonzero(last > first).tolist():
            start, stop = int(first[index]), int(last[index])
            widest = start + int(widths[start : stop + 1].argmax())
            extent = extents.setdefault((widest - start, stop - widest), len(extents))
            codes[index] = widest * self.grid.stride(axis) + (extent << self._shift[axis])
        if len(extents) > 2**self._bits:
            raise NotSymbolic("its successors spread over too many ranges of cells")
        return codes

    def members(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every key of every box, as (index of the box, key), sorted by box."""
        boxes, keys = np.arange(len(codes)), codes & self.key_mask
        for axis, extents in self._extents.items():
            below, above = np.array(list(extents)).T[
                :, (codes[boxes] >> self._shift[axis]) & (2**self._bits - 1)
            ]
            counts = below + above + 1
            if counts.sum() > MOST_MEMBERS:
                raise NotSymbolic("its successors spread over too many cells")
            offsets = runs(-below, counts)
            boxes, keys = np.repeat(boxes, counts), np.repeat(keys, counts) + offsets * self.grid.stride(axis)
        return boxes, keys


class Envelope:
    """The least and the greatest of a piecewise-linear function over each box that `codes` names.

    A box takes its slopes from one of its cells, and the others' difference is charged to the intercept.
    """

    def __init__(self, spans: Spans, codes: np.ndarray, counts: Callable[[np.ndarray], np.ndarray]) -> None:
        """`counts` says of some keys which of them a box must allow for."""
        self._grid = spans.grid
        is_box = codes > spans.key_mask
        boxes, which = np.unique(codes[is_box], return_inverse=True)
        # Indices into a function's cells followed by its boxes.
        self.columns = self._grid.locate(codes)
        self.columns[is_box] = self._grid.size + which
        widest = boxes & spans.key_mask
        owners, members = spans.members(boxes)
        is_counted = counts(members)
        is_empty = np.bincount(owners[is_counted], minlength=len(boxes)) == 0
        keep = is_counted | (is_empty[owners] & (members == widest[owners]))
        self._owners, self.members = owners[keep], self._grid.locate(members[keep])
        self._starts = np.searchsorted(self._owners, np.arange(len(boxes)))
        self._nominal = np.where(counts(widest), self._grid.locate(widest), self.members[self._starts])

    def slopes(self, slopes: Slopes) -> Slopes:
        return {fluent: np.concatenate([slope, slope[self._nominal]]) for fluent, slope in slopes.items()}

    def charges(self, slopes: Slopes) -> tuple[np.ndarray, np.ndarray]:
        mismatch = {fluent: s[self.members] - s[self._nominal[self._owners]] for fluent, s in slopes.items()}
        return extremes(self._grid, self.members, mismatch)

    def extend(self, intercepts: np.ndarray, charges: np.ndarray, worst: np.ufunc) -> np.ndarray:
        if not len(self._starts):
            return intercepts
        return np.concatenate([intercepts, worst.reduceat(intercepts[self.members] + charges, self._starts)])


def extremes(grid: Grid, cells: np.ndarray, slopes: Slopes) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value of `slopes . x` in each cell."""
    low, high = np.zeros(len(cells)), np.zeros(len(cells))
    for fluent, slope in slopes.items():
        ends = [np.where(slope == 0, 0.0, end) * slope for end in grid.box(fluent, cells)]
        low, high = low + np.minimum(*ends), high + np.maximum(*ends)
    return low, high
