"""Symbolic policy evaluation of one group of reward terms, from its scope to its table."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.expr import Expr
from rddl_transfer.sdp.bellman import Bellman, join
from rddl_transfer.sdp.budget import Budget
from rddl_transfer.sdp.iteration import ValueBounds, iterate
from rddl_transfer.sdp.lookups import TableLayout
from rddl_transfer.sdp.partition import Partition, blocks, cells_where, valid_cells
from rddl_transfer.sdp.regression import Backup, Regression
from rddl_transfer.sdp.rounding import (
    NEGLECTED,
    analyse_rounding,
    check_separation,
    keeps_clear,
    steps_until,
)
from rddl_transfer.sdp.scope import Scope, is_bounded
from rddl_transfer.sdp.spans import Slopes, Spans, extremes
from rddl_transfer.xadd.cases import Cases
from rddl_transfer.xadd.grid import check_size
from rddl_transfer.xadd.table import Table

# Cut points are regressed until what lies beyond them weighs this little.
UNRESOLVED_WEIGHT = 2e-5
# A generous bound on the relative error of one backup's own float arithmetic.
BACKUP_ERROR = 1e-12
# Shares of the largest value.
DEFAULT_SLACK, USUAL_GAP = 1e-3, 0.02


@dataclass(frozen=True)
class Evaluation:
    tables: list[Table]
    cells: int
    backups: int
    rounds: bool


def evaluate(scope: Scope, discount: float, horizon: int | None, budget: Budget) -> Evaluation:
    """With `horizon`, Q has that many backups and then a tail. Raises NotSymbolic past the size budget."""
    depth = min((horizon or math.inf) - 1, steps_until(discount, UNRESOLVED_WEIGHT))
    budget.check(
        "table values", check_size([axis.size for axis in scope.finite_axes]) * len(scope.actions[0])
    )
    exact = _Evaluator(Partition(scope, rounds=False), int(depth), discount, budget)
    if exact.serves_every_state:
        return exact.run(horizon)
    rounded = _Evaluator(Partition(scope, rounds=True), int(depth), discount, budget).run(horizon)
    if not exact.rounding.keeps_lattice or exact.partition.is_cut_short:
        return rounded
    # States on the lattice never meet a rounding error, so they get a table of their own.
    try:
        (own,) = exact.run(horizon).tables
    except NotSymbolic:
        return rounded
    reals = tuple(scope.dynamics.states.index(f) for f in scope.continuous)
    (other,) = rounded.tables
    return replace(rounded, tables=[replace(own, gate=(reals, True)), replace(other, gate=(reals, False))])


class _Evaluator:
    def __init__(self, partition: Partition, depth: int, discount: float, budget: Budget) -> None:
        grid = partition.regress(depth)
        rounding = analyse_rounding(partition, grid, discount)
        self.partition, self.scope, self.grid, self.rounding = partition, partition.scope, grid, rounding
        self.sloped, self.discount, self.budget = partition.sloped_fluents(), discount, budget
        self.asked = partition.decisions.count()
        self.spans = Spans(grid)
        self.regression = Regression(partition, self.spans, rounding, budget)
        self.least_reward = self.largest_reward = self.largest_value = self.widest_gap = self.usual_gap = 0.0

    @cached_property
    def valid(self) -> np.ndarray:
        return valid_cells(self.grid, self.scope.valid, self.partition.decisions)

    @cached_property
    def layout(self) -> TableLayout:
        return TableLayout(self.spans, self.rounding, self.scope.dynamics.states, self.valid)

    @property
    def serves_every_state(self) -> bool:
        """Exact arithmetic does, if the few states that it leaves to a floor have one and are not reached."""
        dynamics = self.scope.dynamics
        has_floor = all(f.type == "int" or is_bounded(dynamics.ranges[f]) for f in self.sloped)
        return self.rounding.is_exact and has_floor and keeps_clear(dynamics, self.grid, self.rounding)

    def run(self, horizon: int | None) -> Evaluation:
        entries = self.grid.size * len(self.scope.actions[0]) * (1 + len(self.sloped))
        self.budget.check("table values", entries)
        bellman = self._bellman(join(self._policy_backups(), self.sloped))
        value = iterate(bellman, self.grid, self.discount, horizon and horizon - 1, self.budget)
        del bellman
        shape = (self.layout.size, len(self.scope.steps))
        values, slopes = np.empty(shape), {fluent: np.empty(shape) for fluent in self.sloped}
        before = self.budget.spent("transitions")
        for column in range(shape[1]):
            # Actions cost much the same, so the first ones show whether the rest will fit.
            usual = (self.budget.spent("transitions") - before) // max(column, 1)
            self.budget.check("transitions", usual * (shape[1] - column) * 3 // 4)
            values[:, column], action_slopes = self._action_value(column, value)
            for fluent, slope in action_slopes.items():
                slopes[fluent][:, column] = slope
        check_separation(self.partition, self.grid, self.rounding)
        if self.partition.decisions.count() != self.asked:
            raise NotSymbolic("a decision appears only on its refined grid")
        if self.partition.is_cut_short and not horizon:
            self._check_worth()
        self.budget.spend("table values", entries)
        allowance = self._allowance(value, slopes)
        values -= allowance
        states = self.scope.dynamics.states
        table = Table(
            lookups=self.layout.lookups,
            columns=self.scope.actions[1],
            values=values,
            slopes={states.index(fluent): slope for fluent, slope in slopes.items() if slope.any()},
            floor=self.least_reward / (1 - self.discount) - allowance,
            slack=self.widest_gap + 2 * allowance,
            largest=self.largest_value,
            keys=self.layout.keys,
        )
        return Evaluation([table], self.grid.size, value.backups + 1, self.grid.rounds)

    def _bellman(self, backup: Backup) -> Bellman:
        return Bellman(backup, self.regression, self.spans, self.discount)

    def _policy_backups(self) -> Iterator[Backup]:
        decisions, actions = self.partition.decisions, self.scope.actions[0]
        live = cells_where(self.grid, self.valid, self.scope.continues, decisions)
        chosen = np.concatenate(
            [live[:0], *(self._chosen(Cases(self.grid, b, decisions)) for b in blocks(live))]
        )
        for index in range(len(actions)):
            yield from self.regression.backups(self.scope.steps[index], live[chosen == index])

    def _chosen(self, cases: Cases) -> np.ndarray:
        """The index of the policy's action in each cell, found by walking the sorted actions as a trie."""
        actions = self.scope.actions[0]
        prefix, known = np.zeros(len(cases.cells), np.int64), np.zeros(len(actions), np.int64)
        for root, column in zip(self.scope.policy, actions.T):
            low, width = column.min(), int(np.ptp(column)) + 1
            distinct, known = np.unique(known * width + (column - low).astype(int), return_inverse=True)
            digit = np.clip(cases.plain(root, "the policy's action") - low, 0, width - 1).astype(int)
            step = np.zeros((len(actions) + 1) * width, np.int64)
            step[distinct] = np.arange(len(distinct))
            prefix = step[prefix * width + digit]
        return prefix

    def _action_value(self, column: int, value: ValueBounds) -> tuple[np.ndarray, Slopes]:
        """One more backup, under a fixed action."""
        lower, upper = np.zeros((2, self.grid.size))
        slopes = {fluent: np.zeros(self.grid.size) for fluent in self.sloped}
        for backup in self.regression.backups(self.scope.steps[column], self.valid):
            bellman, cells = self._bellman(backup), backup.cells
            regressed, constant = bellman.regress_slopes(value.slopes)
            below, above = bellman.envelope.charges(value.slopes)
            lower[cells] = constant + bellman.discounted(
                bellman.envelope.extend(value.lower, below, np.minimum)
            )
            upper[cells] = constant + bellman.discounted(
                bellman.envelope.extend(value.upper, above, np.maximum)
            )
            for fluent, slope in regressed.items():
                slopes[fluent][cells] = slope
                self._check_growth(fluent, cells, slope)
            rewards = backup.reward + np.array(extremes(self.grid, cells, backup.reward_slopes))
            self.least_reward = min(self.least_reward, rewards.min())
            self.largest_reward = max(self.largest_reward, _largest_finite(rewards))
            values = lower[cells] + np.array(extremes(self.grid, cells, regressed))
            self.largest_value = max(self.largest_value, _largest_finite(values))
        if self.partition.is_cut_short:
            self.usual_gap = max(self.usual_gap, float(np.mean((upper - lower)[self.valid])))
        lower, upper, slopes = self.layout.arrange(lower, upper, slopes)
        self.widest_gap = max(self.widest_gap, float((upper - lower).max()))
        if not math.isfinite(self.widest_gap):
            raise NotSymbolic("its reward grows with a fluent that the invariants do not bound")
        return lower, slopes

    def _check_worth(self) -> None:
        """A table on too few cuts is sound, but is kept only where it does better than rollouts would."""
        gap, share = (self.usual_gap, USUAL_GAP) if self.grid.rounds else (self.widest_gap, DEFAULT_SLACK / 2)
        if gap > share * self.largest_value:
            raise NotSymbolic(
                "its backups need more cut points than the size budget allows; --horizon would stop them"
            )

    def _check_growth(self, fluent: Expr, cells: np.ndarray, slope: np.ndarray) -> None:
        """A slope may run out to infinity only for one step: after it the fluent must be bounded."""
        dynamics = self.scope.dynamics
        low, high = self.grid.box(fluent, cells)
        for end, reached in zip((low, high), dynamics.range_of(dynamics.next_state[fluent])):
            if math.isinf(reached) and slope[np.isinf(end)].any():
                raise NotSymbolic(
                    f"its reward grows with {fluent.payload[0]}, which the invariants do not bound"
                )

    def _allowance(self, value: ValueBounds, slopes: Slopes) -> float:
        """What rounding can do to the value other than by crossing a cut."""
        steepest = sum(max(np.abs(slopes[f]).max(), np.abs(value.slopes[f]).max()) for f in self.sloped)
        per_step = (
            self.regression.reward_error
            + steepest * (self.rounding.step_error + 2 * self.rounding.drift)
            + BACKUP_ERROR
            * (np.abs(value.lower).max() + self.largest_reward + steepest * self.rounding.magnitude)
        )
        return float(per_step / (1 - self.discount) + 2 * NEGLECTED * self.largest_reward)


def _largest_finite(values: np.ndarray) -> float:
    return float(np.abs(values, where=np.isfinite(values), out=np.zeros_like(values)).max(initial=0))
