"""Successors that are known only to lie in a box of cells. A backup takes the worst cell of the box.

A code packs the key of the widest cell of the box with how far the box extends on each axis.
Codes of different axes add up.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.sdp.enclosures import Enclosure, extremes
from rddl_transfer.xadd.axes import CutAxis
from rddl_transfer.xadd.grid import Ends, Grid, runs

# The cells of all boxes together. So many take about 1 GiB.
MOST_MEMBERS = 2**24


class Boxes:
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

    def __init__(self, boxes: Boxes, codes: np.ndarray, counts: Callable[[np.ndarray], np.ndarray]) -> None:
        """`counts` says of some keys which of them a box must allow for."""
        self._grid = boxes.grid
        is_box = codes > boxes.key_mask
        distinct, which = np.unique(codes[is_box], return_inverse=True)
        # Indices into a function's cells followed by its boxes.
        self.columns = self._grid.locate(codes)
        self.columns[is_box] = self._grid.size + which
        widest = distinct & boxes.key_mask
        owners, members = boxes.members(distinct)
        is_counted = counts(members)
        is_empty = np.bincount(owners[is_counted], minlength=len(distinct)) == 0
        keep = is_counted | (is_empty[owners] & (members == widest[owners]))
        self._owners, self.members = owners[keep], self._grid.locate(members[keep])
        self._starts = np.searchsorted(self._owners, np.arange(len(distinct)))
        self._nominal = np.where(counts(widest), self._grid.locate(widest), self.members[self._starts])
        self._ends: Ends = {}

    @property
    def width(self) -> int:
        return self._grid.size + len(self._starts)

    def extend(self, value: Enclosure) -> Enclosure:
        """From a function on the grid's cells to one on its cells and then the boxes."""
        if not len(self._starts):
            return value
        self._ends = self._ends or self._grid.ends(value.slopes, self.members)
        members = value.map(lambda array: array.take(self.members, axis=-1))
        nominal = {fluent: slope.take(self._nominal, axis=-1) for fluent, slope in value.slopes.items()}
        mismatch = {f: slope - nominal[f].take(self._owners, axis=-1) for f, slope in members.slopes.items()}
        below, above = extremes(self._ends, mismatch)
        return Enclosure(
            np.append(value.lower, np.minimum.reduceat(members.lower + below, self._starts, -1), -1),
            np.append(value.upper, np.maximum.reduceat(members.upper + above, self._starts, -1), -1),
            {fluent: np.append(slope, nominal[fluent], -1) for fluent, slope in value.slopes.items()},
        )
