"""Making tables: rounding their values to the safe side, and adding them together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rddl_transfer.runtime.cells import FRINGE, CellIndex, TableAxis
from rddl_transfer.runtime.tables import Table

# Values keep so many significant bits. Fewer compress better, which matters for tables past SMALL_TABLE.
FINE_BITS, COARSE_BITS, SMALL_TABLE = 30, 20, 2**19
# Sums of tables may hold so many values in all, however small their parts, because each saves a look-up.
ROOM_FOR_SUMS = 2**21
# The least power of two that is safely above the floats that lose precision.
LEAST_UNIT = 2.0**-1000


@dataclass(frozen=True)
class Unrounded:
    """The fields of a `Table`, with its intercepts as floats."""

    cells: CellIndex
    columns: np.ndarray | CellIndex
    intercepts: np.ndarray
    slopes: dict[int, np.ndarray]
    fringe_values: np.ndarray
    slack: float
    largest: float
    is_upper: bool

    def rounded(self) -> Table:
        bits = COARSE_BITS if self.intercepts.size > SMALL_TABLE else FINE_BITS
        # Steep slopes can make an intercept far larger than any value. It must still fit an int exactly.
        size = max(self.largest, _largest(self.intercepts) * 2.0 ** (bits - 52))
        unit = max(2.0 ** (math.frexp(size)[1] - bits), LEAST_UNIT)
        increments = self.intercepts / unit
        (np.ceil if self.is_upper else np.floor)(increments, out=increments)
        for layer in reversed(range(1, len(increments))):
            increments[layer] -= increments[layer - 1]
        dtype = np.min_scalar_type(-int(_largest(increments)) - 1)
        return Table(
            self.cells, self.columns, increments.astype(dtype), unit, self.slopes, self.fringe_values,
            self.slack + unit, self.largest, self.is_upper,
        )  # fmt: skip


def finite_axis(column: int, low: int, size: int) -> TableAxis:
    return TableAxis(((column, 1),), low + np.arange(1, size) - 0.5, np.arange(size))


def merge(tables: Sequence[Table]) -> list[Table]:
    """Add tables together wherever the sum is hardly larger than its parts, to save look-ups."""
    room = min(SMALL_TABLE, ROOM_FOR_SUMS // max(len(tables), 1))
    merged: list[Table] = []
    first_with: dict[tuple, int] = {}
    for table in sorted(tables, key=lambda table: -table.increments.size):
        # Trying every pair would take quadratic time. The likely ones share an axis, or are the smallest.
        sharing = {first_with[axis.form] for axis in table.cells.axes if axis.form in first_with}
        for index in sorted(sharing | {len(merged) - 1}) if merged else ():
            if both := _add(merged[index], table, room):
                merged[index] = both
                break
        else:
            index = len(merged)
            merged.append(table)
        for axis in table.cells.axes:
            first_with.setdefault(axis.form, index)
    return merged


def _largest(values: np.ndarray) -> float:
    return float(max(values.max(), -values.min()))


def _add(first: Table, second: Table, room: int) -> Table | None:
    pair = (first, second)
    if not (isinstance(first.columns, np.ndarray) and isinstance(second.columns, np.ndarray)):
        return None
    if any(table.cells.keys is not None for table in pair):
        return None
    by_form = [{axis.form: axis for axis in table.cells.axes} for table in pair]
    refined = {form: _refine(by_form[0].get(form), by_form[1].get(form)) for form in by_form[0] | by_form[1]}
    cells = CellIndex(tuple(axis for axis, _ in refined.values()))
    width = second.increments.shape[2]
    codes, columns = np.unique(first.columns * width + second.columns, return_inverse=True)
    size = len(first.increments) * cells.key_count * len(codes)
    if size > max(room, first.increments.size + second.increments.size):
        return None
    intercepts = np.zeros(())
    slopes: dict[int, np.ndarray] = {}
    for which, (table, own_columns) in enumerate(zip(pair, np.divmod(codes, width))):
        rows = np.zeros(1, np.intp)
        strides = {axis.form: stride for axis, stride in zip(table.cells.axes, table.cells.strides)}
        for form, (_, old_digits) in refined.items():
            rows = np.add.outer(rows, old_digits[which] * strides.get(form, 0)).ravel()
        intercepts = intercepts + table.intercepts.take(rows, axis=1).take(own_columns, axis=2)
        for fluent, slope in table.slopes.items():
            slopes[fluent] = slopes.get(fluent, 0.0) + slope.take(rows, axis=1).take(own_columns, axis=2)
    largest = max(first.largest, second.largest) if slopes else _largest(intercepts)
    fringe_values, slack = first.fringe_values + second.fringe_values, first.slack + second.slack
    return Unrounded(
        cells, columns, intercepts, slopes, fringe_values, slack, largest, first.is_upper
    ).rounded()


def _refine(first: TableAxis | None, second: TableAxis | None) -> tuple[TableAxis, np.ndarray]:
    """The common refinement, and for each of its digits the digit in each of the two."""
    if first is None or second is None:
        only = first or second
        assert only
        return only, np.outer([first is not None, second is not None], np.arange(only.size))
    edges = np.union1d(first.edges, second.edges)
    starts = np.concatenate([[-math.inf], edges])
    old_digits = np.zeros((2, len(starts)), np.intp)
    needs_lattice = np.zeros(len(starts), bool)
    for row, axis in zip(old_digits, (first, second)):
        places = np.searchsorted(axis.edges, starts, "right")
        row[:] = axis.bins[places]
        if axis.needs_lattice is not None:
            needs_lattice |= axis.needs_lattice[places]
    clear = (old_digits != FRINGE).all(axis=0)
    distinct, digits = np.unique(
        old_digits[0, clear] * second.size + old_digits[1, clear], return_inverse=True
    )
    bins = np.full(len(starts), FRINGE)
    bins[clear] = digits
    axis = TableAxis(first.form, edges, bins, needs_lattice if needs_lattice.any() else None)
    return axis, np.array(np.divmod(distinct, second.size))
