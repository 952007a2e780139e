"""A subtask on a grid: its cells, the expected reward in each, and the means to find their successors."""

from __future__ import annotations

import gc
import math
from collections.abc import Hashable
from functools import cached_property

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.expr import Expr
from rddl_transfer.model.tails import Tail
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.sdp.boxes import Boxes
from rddl_transfer.sdp.budget import Meter
from rddl_transfer.sdp.growth import check_ints
from rddl_transfer.sdp.outcomes import Draws
from rddl_transfer.sdp.partition import Cuts, Partition, cells_where, valid_cells
from rddl_transfer.sdp.regression import Regression
from rddl_transfer.sdp.rewards import Rewards
from rddl_transfer.sdp.rounding import analyse_rounding, steps_until
from rddl_transfer.sdp.subtasks import Subtask
from rddl_transfer.xadd.cases import Cases
from rddl_transfer.xadd.grid import check_size

# Cut points are regressed until what lies beyond them weighs this little.
UNRESOLVED_WEIGHT = 2e-5
# The size of a backup is estimated from so many cells and actions, so that one too large costs little.
SAMPLED_CELLS, SAMPLED_ACTIONS = 512, 8
# With at most this many transitions even at worst, estimating them would cost more than listing them.
FEW_TRANSITIONS = 2**16
# From here on a model takes megabytes, and far longer than a search for garbage.
MANY_CELLS = 2**14


class CellModel:
    def __init__(
        self, subtask: Subtask, objective: Objective, meter: Meter, depth: int, rounds: bool, seeds: Cuts
    ) -> None:
        """Cuts are regressed through `depth` backups. With `rounds`, each stands for the floats near it."""
        self.objective, self.meter = objective, meter
        self.layers = layer_count(objective)
        self.action_count = len(subtask.choices.rows)
        cells = check_size([axis.size for axis in subtask.finite_axes])
        meter.check("table values", cells * self.action_count * self.layers)
        if cells >= MANY_CELLS:
            # Earlier models hold their arrays in cycles, and the command line seldom looks for those.
            gc.collect(generation=1)
        check_ints(subtask, objective)
        self.subtask = subtask = subtask.without_staircases()
        self.tail = Tail(subtask.dynamics, subtask.next_state.values(), subtask.rewards, objective)
        self.partition = Partition(subtask, Draws(self.tail.values), meter, rounds)
        self.grid = self.partition.regress(depth, seeds)
        self.rounding = analyse_rounding(self.partition, self.grid, objective, self.tail)
        self.sloped = self.partition.sloped_fluents()
        self.boxes = Boxes(self.grid)
        self.regression = Regression(self.partition, self.boxes, self.rounding)
        self._asked = self.partition.decisions.count()

    @property
    def table_values(self) -> int:
        return self.grid.size * self.action_count * self.layers * (1 + len(self.sloped))

    @property
    def signature(self) -> Hashable:
        """Models of subtasks over the same fluents have the same transitions if this is equal."""
        axes = tuple(axis.signature for axis in self.grid.cut_axes.values())
        return axes, tuple(self.sloped), self.rounding.attracting, self.tail.mass

    @cached_property
    def valid(self) -> np.ndarray:
        return valid_cells(self.grid, self.subtask.valid, self.partition.decisions)

    def cells_where(self, condition: Expr, cells: np.ndarray) -> np.ndarray:
        return cells_where(self.grid, cells, condition, self.partition.decisions)

    def cases(self, cells: np.ndarray) -> Cases:
        return Cases(self.grid, cells, self.partition.decisions)

    @cached_property
    def fans(self) -> tuple[float, float]:
        """About how many successors a cell has under an action, and how many of those must be listed."""
        actions = sample(np.arange(self.action_count), SAMPLED_ACTIONS)
        widest = max(math.prod(self.regression.outcome_counts(action)) for action in actions)
        # Outcomes that lead to one cell are mostly merged.
        widest = min(widest, self.grid.size)
        if widest * len(self.valid) * self.action_count <= FEW_TRANSITIONS:
            return widest, widest
        first = self.regression.factors(0, sample(self.valid, SAMPLED_CELLS))
        others = [self.regression.factors(action, first.cases.cells, first) for action in actions]
        fan = float(np.mean([factors.counts() for factors in others]))
        fresh = float(np.mean([factors.counts() * factors.differ_from(first) for factors in others]))
        return fan, fresh + first.counts().mean() / self.action_count

    @cached_property
    def rewards(self) -> Rewards:
        return Rewards(self.partition, self.grid, self.valid, self.rounding.magnitude)

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        """In any valid state, under any action, or after the end of an episode."""
        low, high = self.rewards.expected.lower_range(self.grid.ends(self.sloped, np.arange(self.grid.size)))
        least, greatest = self.rounding.fringe_rewards
        return min(least, low.min(initial=0)), max(greatest, high.max(initial=0))

    def check_decisions(self) -> None:
        """Call this last: each step before it may find that the grid is not fine enough."""
        if self.partition.decisions.count() != self._asked:
            raise NotSymbolic("a decision appears only on its refined grid")


def layer_count(objective: Objective) -> int:
    """A table has a layer for each number of steps left that matters."""
    return objective.horizon if objective.is_episode else 1


def regression_depth(objective: Objective, backups: int | None) -> int:
    """How many steps after the first the cuts must resolve."""
    depth = steps_until(objective, UNRESOLVED_WEIGHT)
    most = objective.horizon if objective.is_episode else backups
    return min(depth, most - 1) if most else depth


def sample(values: np.ndarray, count: int) -> np.ndarray:
    """Evenly spaced values would all agree in their last binary digits, so these are drawn, with one seed."""
    if len(values) <= count:
        return values
    return values[np.sort(np.random.default_rng(0).choice(len(values), count, replace=False))]
