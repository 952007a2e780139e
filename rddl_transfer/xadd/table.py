"""A finished Q-function: an XADD flattened to arrays, which is how generated modules hold it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

# The cell of a value so near a cut point that rounding may carry it onto the point.
FRINGE = -1
ALWAYS_MERGED = 2**19


class Lookup(NamedTuple):
    """Finds the cell of `sum(weight * state[column])`: it is `cells[number of edges <= value]`."""

    form: tuple[tuple[int, int], ...]
    edges: np.ndarray
    cells: np.ndarray
    is_finite: bool = False
    # Bins that hold a cut of several fluents, and are exact only if each fluent is on the lattice.
    needs_lattice: np.ndarray | None = None

    @property
    def size(self) -> int:
        return int(self.cells.max()) + 1


@dataclass(frozen=True)
class Table:
    """Q(s, a) >= values[cell, columns[a]] + sum(slopes[j][cell, columns[a]] * s[j]) >= Q(s, a) - slack.

    In a fringe cell the bound is `floor`. `largest` is the greatest absolute value in a bounded cell.
    A cell is the lookups' results as one mixed-radix number or, with `keys`, that number's place among them.
    """

    lookups: tuple[Lookup, ...]
    columns: np.ndarray
    values: np.ndarray
    slopes: dict[int, np.ndarray]
    floor: float
    slack: float
    largest: float
    keys: np.ndarray | None = None
    # If given, the table counts only where these columns are all on the lattice, or only where they are not.
    gate: tuple[Sequence[int], bool] | None = None


def merge(tables: Sequence[Table]) -> list[Table]:
    """Add tables together wherever the sum is hardly larger than its parts, to save look-ups."""
    merged: list[Table] = []
    for table in sorted(tables, key=lambda table: -table.values.size):
        for index, other in enumerate(merged):
            if both := _add(other, table):
                merged[index] = both
                break
        else:
            merged.append(table)
    return merged


def rounded_down(table: Table) -> Table:
    """Fewer significant bits, which compress better. Large tables keep fewer than small ones."""
    bits = 20 if table.values.size > ALWAYS_MERGED else 30
    step = 2.0 ** (math.frexp(table.largest)[1] - bits)
    return replace(table, values=np.floor(table.values / step) * step, slack=table.slack + step)


def _add(first: Table, second: Table) -> Table | None:
    if any(table.keys is not None or table.gate for table in (first, second)):
        return None
    by_form = [{lookup.form: lookup for lookup in table.lookups} for table in (first, second)]
    refined = {form: _refine(by_form[0].get(form), by_form[1].get(form)) for form in by_form[0] | by_form[1]}
    column_pairs, columns = np.unique([first.columns, second.columns], axis=1, return_inverse=True)
    size = math.prod(lookup.size for lookup, _ in refined.values()) * column_pairs.shape[1]
    if size > max(ALWAYS_MERGED, first.values.size + second.values.size):
        return None
    values = np.zeros(())
    slopes: dict[int, np.ndarray] = {}
    for which, table in enumerate((first, second)):
        rows = np.zeros(1, np.intp)
        sizes = [lookup.size for lookup in table.lookups]
        strides = {lookup.form: math.prod(sizes[i + 1 :]) for i, lookup in enumerate(table.lookups)}
        for form, (_, old_cells) in refined.items():
            rows = np.add.outer(rows, old_cells[which] * strides.get(form, 0)).ravel()
        entries = np.ix_(rows, column_pairs[which])
        values = values + table.values[entries]
        slopes |= {column: slopes.get(column, 0.0) + slope[entries] for column, slope in table.slopes.items()}
    largest = max(first.largest, second.largest) if slopes else float(np.abs(values).max())
    lookups = tuple(lookup for lookup, _ in refined.values())
    slack = first.slack + second.slack
    return Table(lookups, columns.ravel(), values, slopes, first.floor + second.floor, slack, largest)


def _refine(*parts: Lookup | None) -> tuple[Lookup, np.ndarray]:
    """The common refinement, and for each of its cells the cell in each part."""
    present = [part for part in parts if part]
    edges = np.unique(np.concatenate([part.edges for part in present]))
    starts = np.concatenate([[-math.inf], edges])
    old_cells = np.zeros((len(parts), len(starts)), np.intp)
    needs_lattice = np.zeros(len(starts), bool)
    for row, part in zip(old_cells, parts):
        if part:
            bins = np.searchsorted(part.edges, starts, "right")
            row[:] = part.cells[bins]
            needs_lattice |= False if part.needs_lattice is None else part.needs_lattice[bins]
    clear = (old_cells != FRINGE).all(axis=0)
    distinct, inverse = np.unique(old_cells[:, clear], axis=1, return_inverse=True)
    cells = np.full(len(starts), FRINGE)
    cells[clear] = inverse.ravel()
    return Lookup(
        present[0].form, edges, cells, present[0].is_finite, needs_lattice if needs_lattice.any() else None
    ), distinct
