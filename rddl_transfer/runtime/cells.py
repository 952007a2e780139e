"""Finding the cell of a state: the decisions of an XADD, one axis at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

# The digit of a value so near a cut that rounding may carry it onto the cut.
FRINGE = -1
# The lattice is the states whose values have at most this many binary places. On it floats can be exact.
LATTICE_BITS = 16


class TableAxis(NamedTuple):
    """The digit of `sum(weight * state[column])` is `bins[number of edges <= that value]`."""

    form: tuple[tuple[int, int], ...]
    edges: np.ndarray
    bins: np.ndarray
    # The bins that hold a cut of several fluents, and are exact only if each of them is on the lattice.
    needs_lattice: np.ndarray | None = None

    @property
    def size(self) -> int:
        return int(self.bins.max()) + 1

    @property
    def is_switch(self) -> bool:
        return len(self.form) == 1 and self.edges.tolist() == [0.5] and self.bins.tolist() == [0, 1]


@dataclass(frozen=True, eq=False)
class CellIndex:
    """A key is the digits as one mixed-radix number. It is the row or, with `keys`, its place there is."""

    axes: Sequence[TableAxis]
    keys: np.ndarray | None = None

    @cached_property
    def key_count(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @cached_property
    def row_count(self) -> int:
        return self.key_count if self.keys is None else len(self.keys)

    def rows(self, states: np.ndarray) -> np.ndarray:
        """A state in a fringe, or whose key is not listed, gets `row_count` or more."""
        columns, strides = self._switches
        keys = (states.take(columns, axis=1) >= 0.5).dot(strides) if len(columns) or not self.axes else None
        for (form, edges, _, needs_lattice), offsets in self._searched:
            value = states[:, form[0][0]] if len(form) == 1 else sum(k * states[:, j] for j, k in form)
            bins = edges.searchsorted(value, "right")
            keys = offsets[bins] if keys is None else keys + offsets[bins]
            if needs_lattice is not None:
                is_inexact = sum(states[:, j] * 2.0**LATTICE_BITS % 1 for j, _ in form) != 0
                keys += self.key_count * (needs_lattice[bins] & is_inexact)
        assert keys is not None
        if self.keys is None:
            return keys
        places = self.keys.searchsorted(keys)
        return np.where(self.keys.take(places, mode="clip") == keys, places, len(self.keys))

    @cached_property
    def strides(self) -> list[int]:
        sizes = [axis.size for axis in self.axes]
        return [math.prod(sizes[place + 1 :]) for place in range(len(sizes))]

    @cached_property
    def _switches(self) -> tuple[np.ndarray, np.ndarray]:
        """Bools need no search, so one product gives their share of the key."""
        pairs = [(axis.form[0][0], stride) for axis, stride in zip(self.axes, self.strides) if axis.is_switch]
        columns, strides = np.array(pairs, np.int64).reshape(-1, 2).T
        return columns, strides

    @cached_property
    def _searched(self) -> list[tuple[TableAxis, np.ndarray]]:
        return [
            (axis, np.where(axis.bins == FRINGE, self.key_count, axis.bins.astype(np.int64) * stride))
            for axis, stride in zip(self.axes, self.strides)
            if not axis.is_switch
        ]
