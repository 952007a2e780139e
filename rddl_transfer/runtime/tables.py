"""An XADD as arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.parts import Part, of_actions


@dataclass(frozen=True, eq=False)
class Table(Part):
    """Each lookup finds a cell on one axis, and a cell has a linear value for each action.

    A state so near to a cut point that rounding could carry it onto the point gets the last row, `floor`.
    With `keys`, only those combinations of cells can occur and have a row. With `gate`, the table counts only
    where floats are exact in those columns, or only where they are not.
    """

    # (form, edges, cells, needs_lattice) for each axis.
    lookups: Sequence[tuple[Any, np.ndarray, np.ndarray, np.ndarray | None]]
    columns: np.ndarray
    floor: float
    keys: np.ndarray | None
    gate: tuple[Sequence[int], bool] | None
    intercepts: np.ndarray
    slopes: dict[int, np.ndarray]
    lattice: float

    @cached_property
    def fringe(self) -> int:
        return math.prod(int(cells.max()) + 1 for _, _, cells, _ in self.lookups)

    @cached_property
    def _axes(self) -> list[tuple[Any, np.ndarray, np.ndarray, np.ndarray | None]]:
        axes, stride = [], 1
        for form, edges, cells, needs_lattice in reversed(self.lookups):
            axes.append((form, edges, np.where(cells < 0, self.fringe, cells * stride), needs_lattice))
            stride *= int(cells.max()) + 1
        return axes

    @cached_property
    def _padded(self) -> tuple[np.ndarray, dict[int, np.ndarray], np.ndarray | None]:
        def with_row(values: np.ndarray, last: float) -> np.ndarray:
            return np.concatenate([values, np.full((1, values.shape[1]), last)])

        slopes = {column: with_row(slope, 0.0) for column, slope in self.slopes.items()}
        keys = None if self.keys is None else np.append(self.keys, 2**62)
        return with_row(self.intercepts, self.floor), slopes, keys

    def _on_lattice(self, states: np.ndarray, columns: Sequence[int]) -> np.ndarray:
        return (states[:, list(columns)] * self.lattice % 1).sum(axis=1) == 0

    def _rows(self, states: np.ndarray) -> np.ndarray:
        rows = np.zeros(len(states), np.intp)
        for form, edges, offsets, needs_lattice in self._axes:
            value = states[:, form[0][0]] if len(form) == 1 else sum(k * states[:, j] for j, k in form)
            bins = edges.searchsorted(value, "right")
            rows += offsets[bins]
            if needs_lattice is not None:
                rows += self.fringe * (needs_lattice[bins] & ~self._on_lattice(states, [j for j, _ in form]))
        keys = self._padded[2]
        if keys is None:
            return rows
        places = keys.searchsorted(rows)
        return np.where(keys[places] == rows, places, len(keys) - 1)

    def values(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray | None, steps_left: np.ndarray
    ) -> np.ndarray:
        rows, (intercepts, slopes, _) = self._rows(states), self._padded
        values = intercepts.take(rows, axis=0, mode="clip")
        for column, slope in slopes.items():
            term = slope.take(rows, axis=0, mode="clip") * states[:, column, None]
            # The margin covers rounding where an unbounded fluent is huge.
            values += term - 1e-14 * np.abs(term)
        if self.gate:
            values[self._on_lattice(states, self.gate[0]) != self.gate[1]] = 0.0
        return of_actions(values.take(self.columns, axis=1), actions)
