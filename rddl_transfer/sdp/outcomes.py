"""The joint outcomes of the finite draws below some expressions, and their probabilities in each cell."""

from __future__ import annotations

import math
from collections.abc import Sequence

import networkx as nx
import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.distributions import FINITE
from rddl_transfer.model.expr import Expr, find
from rddl_transfer.model.operators import Op
from rddl_transfer.xadd.cases import Cases, Value

MOST_OUTCOMES = 4096


class Outcomes:
    def __init__(self, roots: Sequence[Expr]) -> None:
        self.draws = find([root for root in roots if root.random], Op.DRAW)
        for draw in self.draws:
            if draw.payload[0] not in FINITE:
                raise NotSymbolic(f"it is driven by a {draw.payload[0]} draw")
        supports = [_support(draw) for draw in self.draws]
        self.count = math.prod(map(len, supports))
        if self.count > MOST_OUTCOMES:
            raise NotSymbolic(f"one value depends on draws with more than {MOST_OUTCOMES:,} joint outcomes")
        self._values = [grid.reshape(-1, 1) for grid in np.meshgrid(*supports, indexing="ij")]

    def weigh(self, cases: Cases) -> tuple[dict[Expr, Value], np.ndarray]:
        """The values of the draws, shaped (outcomes, 1), and the probabilities, shaped (outcomes, cells)."""
        drawn: dict[Expr, Value] = {
            draw: values > 0 if draw.type == "bool" else values.astype(float)
            for draw, values in zip(self.draws, self._values)
        }
        chance = np.ones((1, 1))
        for draw, values in zip(self.draws, self._values):
            parameters = [cases.plain(arg, "a probability", drawn) for arg in draw.args]
            chance = chance * _probability(draw, values, parameters)
        return drawn, np.broadcast_to(chance, (self.count, len(cases.cells)))


def independent_groups(roots: Sequence[Expr]) -> list[list[int]]:
    """The indices of `roots`, grouped so that no two groups share a draw."""
    groups = nx.utils.UnionFind()
    for index, root in enumerate(roots):
        groups.union(index, *(find([root], Op.DRAW) if root.random else ()))
    by_leader: dict[object, list[int]] = {}
    for index in range(len(roots)):
        by_leader.setdefault(groups[index], []).append(index)
    return list(by_leader.values())


def _support(draw: Expr) -> list[int]:
    if draw.type == "bool":
        return [0, 1]
    return [i for i, chance in enumerate(draw.args) if i == 0 or not chance.is_constant or chance.payload]


def _probability(draw: Expr, values: np.ndarray, parameters: list[np.ndarray]) -> np.ndarray:
    """A branch that is not taken may hold any parameter, so they are clipped as the simulator's draw does."""
    if draw.type == "bool":
        chance = np.fmin(np.fmax(parameters[0], 0.0), 1.0)
        return np.where(values > 0, chance, 1.0 - chance)
    result, cumulative, reached = np.zeros(()), np.zeros(()), np.zeros(())
    for index, parameter in enumerate(parameters):
        cumulative = cumulative + parameter
        before, reached = reached, np.fmin(np.fmax(cumulative, reached), 1.0)
        if (values == index).any():
            result = result + (values == index) * (reached - before)
    # pyRDDLGym gives the first value whatever the probabilities leave short of 1.
    return result + (values == 0) * (1.0 - reached)
