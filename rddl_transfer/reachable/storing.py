"""Solved values and choices as the tables that generated files carry."""

from __future__ import annotations

import numpy as np

from rddl_transfer.meaning.ranges import largest_finite
from rddl_transfer.runtime.state_codes import StateCodes, sortable
from rddl_transfer.runtime.state_tables import StateIndex, StateTable

# A table of more values is stored in float32, which costs 7 of its digits and halves the file.
MOST_FLOAT64_VALUES = 2**17


class Store:
    def __init__(self, codes: StateCodes, states: np.ndarray) -> None:
        self.order = np.argsort(sortable(states))
        self.index = StateIndex(codes, np.ascontiguousarray(states[:, self.order]))

    def table(self, entries: np.ndarray) -> StateTable:
        """From (steps, states, ...) entries, with the states in the order of the search."""
        steps = len(entries)
        while steps > 1 and np.array_equal(entries[steps - 1], entries[steps - 2]):
            steps -= 1
        rows, firsts = _distinct(entries[:steps], self.order)
        return StateTable(
            self.index, rows.astype(np.min_scalar_type(len(firsts))), entries[:steps].take(firsts, axis=1)
        )

    def value_table(self, values: np.ndarray) -> tuple[StateTable, float]:
        """The table, and the most that storing has moved a value."""
        largest = max(map(largest_finite, values))
        if values.size <= MOST_FLOAT64_VALUES or not 1e-30 < largest < 1e30:
            return self.table(values), 0.0
        return self.table(values.astype(np.float32)), largest * float(np.finfo(np.float32).eps) / 2


def _distinct(entries: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each state in `order` its row, and for each row a state. Rows are numbered as they first appear."""
    words = np.zeros((len(order), -(-entries[:, 0].nbytes // 8)), np.uint64)
    words.view(entries.dtype)[:, : entries[:, 0].size] = np.moveaxis(entries, 1, 0).reshape(len(order), -1)
    whole_rows = words.view(f"V{words[0].nbytes}")[order, 0]
    _, firsts, rows = np.unique(whole_rows, return_index=True, return_inverse=True)
    by_appearance = np.argsort(firsts)
    return np.argsort(by_appearance)[rows], order[firsts[by_appearance]]
