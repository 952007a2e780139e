"""Where the cells of a grid go under one linear piece of the dynamics."""

from __future__ import annotations

import math

import numpy as np

from rddl_transfer.model.expr import Expr
from rddl_transfer.sdp.boxes import Boxes
from rddl_transfer.sdp.partition import Partition
from rddl_transfer.sdp.rounding import Rounding
from rddl_transfer.xadd.axes import CutAxis, is_integral, side_ends
from rddl_transfer.xadd.cases import Cases, Pieces
from rddl_transfer.xadd.linear import replay


class Successors:
    def __init__(self, partition: Partition, boxes: Boxes, rounding: Rounding) -> None:
        self._partition, self._boxes, self._rounding = partition, boxes, rounding
        self._known: dict[tuple[CutAxis, Expr], np.ndarray] = {}
        self._positions: dict[tuple, np.ndarray] = {}

    def codes(self, target: CutAxis, pieces: Pieces, cases: Cases) -> np.ndarray:
        """For each outcome and cell, this axis's share of the successor's code."""
        codes = np.zeros(np.broadcast_shapes(pieces.ids.shape, cases.cells.shape), np.int64)
        for index, leaf in enumerate(pieces.leaves):
            # Any other leaf belongs to outcomes of probability 0.
            if leaf in self._partition.images[target.form]:
                source = self._boxes.grid.cut_axes.get(self._partition.linear(leaf).direction[0])
                if (target, leaf) not in self._known:
                    first, last = (
                        self._from_axis(target, leaf, source) if source else self._from_anywhere(target, leaf)
                    )
                    self._known[target, leaf] = self._boxes.encode(target, first, last)
                table = self._known[target, leaf]
                np.copyto(
                    codes, table[cases.coordinate(source)] if source else table[0], where=pieces.ids == index
                )
        return codes

    def _from_anywhere(self, target: CutAxis, leaf: Expr) -> tuple[np.ndarray, np.ndarray]:
        """A constant, or a piece that reads a form with no axis, which may then be anywhere in its bounds."""
        linear = self._partition.linear(leaf)
        source, factor = linear.direction
        ends = sorted(factor * end + linear.offset for end in self._partition.bounds(source))
        low, high = (np.array([target.position_of(end)]) for end in ends)
        if leaf.is_constant and target.has_sides and low % 2:
            side = np.sign(leaf.payload - target.points[low // 2]).astype(int)
            return target.first_cell(low, side), target.last_cell(high, side)
        return target.first_cell(low), target.last_cell(high)

    def _from_axis(self, target: CutAxis, leaf: Expr, source: CutAxis) -> tuple[np.ndarray, np.ndarray]:
        linear = self._partition.linear(leaf)
        factor = linear.direction[1]
        images = self._image_positions(target, leaf, source)
        low, high = images[(source.position + 1) // 2], images[source.position // 2 + 1]
        ends = side_ends(source.low, source.side)
        least = np.where(source.is_cut, ends[0], np.nextafter(source.low, math.inf))
        greatest = np.where(source.is_cut, ends[1], np.nextafter(source.high, -math.inf))
        if factor < 0:
            low, high, least, greatest = high, low, greatest, least
        # A gap is open, so its image stops short of a cut, unless rounding may reach that cut in the end.
        excluded = np.arange(2 * len(target.cuts) + 1) % 2 == 1
        if abs(factor) < 1 and not is_integral(source.form):
            excluded[1::2] = [(target.form, cut) not in self._rounding.attracting for cut in target.cuts]
        low, high = low + (~source.is_cut & excluded[low]), high - (~source.is_cut & excluded[high])
        if not (target.has_sides and source.has_sides and linear.is_monotone and target.cuts):
            return target.first_cell(low), target.last_cell(high)

        def side_at(position: np.ndarray, value: np.ndarray, default: int) -> np.ndarray:
            point = target.points[np.minimum(position // 2, len(target.cuts) - 1)]
            with np.errstate(all="ignore"):
                return np.where(position % 2 == 1, np.sign(replay(leaf, value) - point), default).astype(int)

        return target.first_cell(low, side_at(low, least, -1)), target.last_cell(
            high, side_at(high, greatest, 1)
        )

    def _image_positions(self, target: CutAxis, leaf: Expr, source: CutAxis) -> np.ndarray:
        """The position in `target` of the image of -inf, of each cut of `source`, and of +inf."""
        linear = self._partition.linear(leaf)
        factor, offset = linear.direction[1], linear.offset
        low, high = self._partition.images[target.form][leaf]
        key = (target, source, factor, offset, low, high)
        if key not in self._positions:
            below, above = (0, 2 * len(target.cuts)) if factor > 0 else (2 * len(target.cuts), 0)
            scaled = source.cuts if factor == 1 else [factor * cut for cut in source.cuts]
            inner = [
                below if point < low else above if point > high else target.position_of(cut + offset)
                for cut, point in zip(scaled, source.points.tolist())
            ]
            self._positions[key] = np.array([below, *inner, above])
        return self._positions[key]
