"""The expected reward of each action in each cell, and how far floats can misjudge it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.expr import Expr
from rddl_transfer.sdp.enclosures import Enclosure
from rddl_transfer.sdp.partition import Partition, blocks
from rddl_transfer.sdp.rounding import CANCELS
from rddl_transfer.xadd.axes import is_bounded
from rddl_transfer.xadd.cases import Cases, Pieces
from rddl_transfer.xadd.grid import Grid

# A table's margin for a huge fluent covers the rounding of slopes up to so many times the net one.
MOST_CANCELLED_SLOPE = 64


class Mean(NamedTuple):
    """One term's, in a block of cells. The rows are the slopes, if it has any, and then the intercept."""

    net: np.ndarray
    # What the rows would be if nothing cancelled.
    gross: np.ndarray
    error: float


class Rewards:
    def __init__(self, partition: Partition, grid: Grid, valid: np.ndarray, magnitude: float) -> None:
        self._partition, self._magnitude, self._sloped = partition, magnitude, partition.sloped_fluents()
        effects, ranges = partition.subtask.effects, partition.subtask.dynamics.ranges
        self._unbounded = [
            row for row, f in enumerate(self._sloped) if f.type == "real" and not is_bounded(ranges[f])
        ]
        # The most that floats misjudge one step's reward, and a bound on what is summed to find its mean.
        self.error = self.size = 0.0
        terms = {term for effect in effects for term, _ in effect.rewards}
        rows = np.zeros((len(self._sloped) + 1, len(effects), grid.size))
        for block in blocks(valid, max((partition.draws.outcomes(term).count for term in terms), default=1)):
            cases = Cases(grid, block, partition.decisions)
            first = {term: self._mean(term, cases) for term, _ in effects[0].rewards}
            for action, effect in enumerate(effects):
                own = cases.fork()
                means = [
                    (weight, first.get(term) or self._mean(term, own)) for term, weight in effect.rewards
                ]
                rows[:, action, block] = self._sum(means, len(block))
        if not np.isfinite(rows).all():
            raise NotSymbolic("the reward is infinite or undefined in some state")
        *slopes, intercepts = rows
        # Shaped (actions, cells), and 0 in cells that are not valid.
        self.expected = Enclosure(intercepts, intercepts, dict(zip(self._sloped, slopes)))

    def _sum(self, means: list[tuple[float, Mean]], cell_count: int) -> np.ndarray:
        net, gross = np.zeros((2, len(self._sloped) + 1, cell_count))
        for weight, mean in means:
            net[-len(mean.net) :] += weight * mean.net
            gross[-len(mean.net) :] += abs(weight) * mean.gross
        if (gross[self._unbounded] > MOST_CANCELLED_SLOPE * np.abs(net[self._unbounded])).any():
            raise NotSymbolic(CANCELS)
        self.size = max(self.size, float((gross[:-1].sum(axis=0) * self._magnitude + gross[-1]).max()))
        self.error = max(self.error, sum(abs(weight) * mean.error for weight, mean in means))
        return net

    def _mean(self, term: Expr, cases: Cases) -> Mean:
        drawn, chance = self._partition.draws.outcomes(term).weigh(cases)
        value = cases(term, drawn)
        if not isinstance(value, Pieces):
            weighted = chance * np.where(chance > 0, value, 0.0)
            return Mean(weighted.sum(axis=0)[None], np.abs(weighted).sum(axis=0)[None], 0.0)
        linears = list(map(self._partition.linear, value.leaves))
        net = np.array([linear.row(self._sloped) for linear in linears]).T
        gross = np.abs(net)
        for row, fluent in enumerate(self._sloped):
            for column, linear in enumerate(linears):
                if linear.reads.count(fluent) > 1:
                    gross[row, column] = linear.size[1]
        ranges = self._partition.subtask.dynamics.ranges
        cancelled = {f for linear in linears for f in linear.reads if f not in linear.weights}
        if any(fluent.type == "real" and not is_bounded(ranges[fluent]) for fluent in cancelled):
            raise NotSymbolic(CANCELS)
        ids = np.broadcast_to(value.ids, chance.shape)
        error = max(linear.error(self._magnitude) for linear in linears)
        return Mean((chance * net[:, ids]).sum(axis=1), (chance * gross[:, ids]).sum(axis=1), error)
