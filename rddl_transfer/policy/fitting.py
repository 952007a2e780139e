"""A decision tree for given states and actions, grown as in CART (Breiman and others, 1984).

scikit-learn would take longer to import than a small task takes to solve, and compares in float32.
"""

from __future__ import annotations

import heapq
import math
import sys
from typing import NamedTuple

import numpy as np

from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.policy.tree import Split, Tree, decide
from rddl_transfer.policy.writing import tree_text

# Room for a list of rules about each of many objects, well within what RDDL readers let nest.
DEEPEST = 60


def exact_tree_text(
    states: np.ndarray, actions: np.ndarray, dynamics: Dynamics, most_leaves: int = 32
) -> str | None:
    """An RDDL policy that takes just these listed actions in these states, if a small tree does."""
    if actions.ndim != 1 or not 0 < len(np.unique(actions)) <= most_leaves:
        return None
    tree = fit_tree(states, actions, None, most_leaves, dynamics)
    return tree_text(tree, dynamics) if np.array_equal(decide(tree, states), actions) else None


def fit_tree(
    states: np.ndarray, actions: np.ndarray, weights: np.ndarray | None, leaves: int, dynamics: Dynamics
) -> Tree:
    """Always the leaf whose split removes most entropy is split. It stops early if it makes no mistake.

    Without `weights` the aim is to make none, in as few leaves as can be.
    """
    search = _SplitSearch(states, actions, weights, dynamics)
    rows_of = [np.arange(len(states))]
    # For each node that is split, its test and its first child.
    splits: dict[int, tuple[_Test, int]] = {}
    candidates: list[tuple[float, int, _Test, int]] = []

    def consider(node: int, depth: int) -> None:
        if depth < DEEPEST and (found := search.best(rows_of[node])):
            gain, test = found
            heapq.heappush(candidates, (-gain, node, test, depth))

    consider(0, 0)
    while candidates and len(splits) + 1 < leaves:
        _, node, test, depth = heapq.heappop(candidates)
        rows, child = rows_of[node], len(rows_of)
        values = states[rows, test.column]
        holds = values == test.value if test.is_equality else values <= test.value
        rows_of += [rows[holds], rows[~holds]]
        splits[node] = (test, child)
        consider(child, depth + 1)
        consider(child + 1, depth + 1)

    def built(node: int) -> Tree:
        if node not in splits:
            return int(np.bincount(actions[rows_of[node]], search.weights[rows_of[node]]).argmax())
        test, child = splits[node]
        then, otherwise = built(child), built(child + 1)
        return then if then == otherwise else Split(*test, then, otherwise)

    return built(0)


class _Test(NamedTuple):
    column: int
    value: float
    is_equality: bool


class _SplitSearch:
    """All bools and enum values are tried in one product, and each number at each of its values."""

    def __init__(
        self, states: np.ndarray, actions: np.ndarray, weights: np.ndarray | None, dynamics: Dynamics
    ) -> None:
        self._states, self._actions, self._is_exact = states, actions, weights is None
        self.weights = np.ones(len(states)) if weights is None else weights
        self._tests: list[_Test] = []
        self._numbers: list[int] = []
        for column, fluent in enumerate(dynamics.states):
            if fluent.is_enum:
                self._tests += [_Test(column, index, True) for index in range(len(dynamics.members(fluent)))]
            elif fluent.type == "bool":
                self._tests.append(_Test(column, 0.0, False))
            else:
                self._numbers.append(column)
        self._holds = states[:, [test.column for test in self._tests]] == [test.value for test in self._tests]

    def best(self, rows: np.ndarray) -> tuple[float, _Test] | None:
        """The entropy that the best test removes, and that test."""
        present, labels = np.unique(self._actions[rows], return_inverse=True)
        if len(present) == 1:
            return None
        weighted = np.zeros((len(rows), len(present)))
        weighted[np.arange(len(rows)), labels] = self.weights[rows]
        total, found = weighted.sum(axis=0), []
        holds = self._holds[rows]
        if len(useful := np.flatnonzero(holds.any(axis=0) & ~holds.all(axis=0))):
            gains = self._gains(holds[:, useful].T @ weighted, total)
            found.append((gains.max(), self._tests[useful[gains.argmax()]]))
        for column in self._numbers:
            order = self._states[rows, column].argsort()
            values = self._states[rows[order], column]
            if len(gaps := np.flatnonzero(values[:-1] < values[1:])):
                gains = self._gains(weighted[order].cumsum(axis=0)[gaps], total)
                gap = gaps[gains.argmax()]
                found.append((gains.max(), _Test(column, _threshold(values[gap], values[gap + 1]), False)))
        return max(found, key=lambda entry: entry[0], default=None)

    def _gains(self, one_side: np.ndarray, total: np.ndarray) -> np.ndarray:
        """`one_side` has a row for each test, with the weight of each action where the test holds."""
        before = _entropy(total[None])
        gains = before - _entropy(one_side) - _entropy(total - one_side)
        if self._is_exact:
            # A test that has no action on both its sides wastes no leaf. So a list of rules is found as one.
            gains += before * ((one_side == 0) | (one_side == total)).all(axis=1)
        return gains


def _entropy(weights: np.ndarray) -> np.ndarray:
    """Of each row, times its sum."""
    weights = np.maximum(weights, np.finfo(float).tiny)
    sums = weights.sum(axis=1)
    return sums * np.log(sums) - (weights * np.log(weights)).sum(axis=1)


def _threshold(below: float, above: float) -> float:
    """A short number from `below` up to `above`.

    On a lattice of exact floats it is a lattice point, which adds no cut points to the value function.
    Elsewhere it keeps clear of the values seen, so that rounding does not decide the comparison.
    """
    if math.isinf(above - below):
        return float(below) if math.isfinite(below) else -sys.float_info.max
    if below * 256 % 1 == 0 and above * 256 % 1 == 0:
        return float(below if below % 1 or above - below <= 1 else (below + above) // 2)
    quarter = (above - below) / 4
    candidates = (round(float(below + above) / 2, digits) for digits in range(17))
    return next((c for c in candidates if below + quarter < c < above - quarter), float(below))
