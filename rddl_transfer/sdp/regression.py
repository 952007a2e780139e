"""One action's Bellman backup on a grid: expected rewards, and a sparse list of transitions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.expr import Expr
from rddl_transfer.sdp.budget import Budget
from rddl_transfer.sdp.outcomes import Outcomes, independent_groups
from rddl_transfer.sdp.partition import Partition, blocks, next_value
from rddl_transfer.sdp.rounding import Rounding
from rddl_transfer.sdp.scope import Step
from rddl_transfer.sdp.spans import Slopes, Spans
from rddl_transfer.sdp.successors import Successors
from rddl_transfer.xadd.axes import CutAxis, FiniteAxis
from rddl_transfer.xadd.cases import Cases, Pieces, as_pieces
from rddl_transfer.xadd.grid import runs

MOST_TRANSITIONS = 2**25
FULLY_MERGED_OUTCOMES = 8


class Branches(NamedTuple):
    """Transitions, sorted by row. `pieces` holds the index of each sloped fluent's linear piece."""

    rows: np.ndarray
    chance: np.ndarray
    codes: np.ndarray
    pieces: dict[Expr, np.ndarray]


@dataclass
class Backup:
    """Row i is `cells[i]`. Probability that is missing from a row ends the episode."""

    cells: np.ndarray
    reward: np.ndarray
    reward_slopes: Slopes
    branches: Branches
    leaks: bool


class Regression:
    def __init__(self, partition: Partition, spans: Spans, rounding: Rounding, budget: Budget) -> None:
        self._partition, self._grid, self._sloped = partition, spans.grid, partition.sloped_fluents()
        self._successors = Successors(partition, spans, rounding)
        self._magnitude = rounding.magnitude
        self._piece_index: dict[Expr, int] = {}
        self._budget = budget
        # The most that floats misjudge one step's reward.
        self.reward_error = 0.0

    def piece_matrix(self) -> np.ndarray:
        """A row for each piece: its weight on each sloped fluent, then its offset."""
        linears = map(self._partition.linear, self._piece_index)
        rows = [[*(linear.weights.get(f, 0) for f in self._sloped), linear.offset] for linear in linears]
        return np.array(rows, float).reshape(-1, len(self._sloped) + 1)

    def backups(self, step: Step, cells: np.ndarray) -> Iterator[Backup]:
        roots = [
            step.next_state[axis.fluent] if isinstance(axis, FiniteAxis) else next_value(axis.form, step)
            for axis in self._grid.axes
        ]
        groups = [
            ([(self._grid.axes[i], roots[i]) for i in group], Outcomes([roots[i] for i in group]))
            for group in independent_groups(roots)
        ]
        groups.sort(key=lambda group: group[1].count)
        rewards = [(term, weight, Outcomes([term])) for term, weight in step.rewards]
        widest = max([group[1].count for group in groups] + [reward[2].count for reward in rewards])
        for block in blocks(cells, widest):
            cases = Cases(self._grid, block, self._partition.decisions)
            size = len(block)
            branches = Branches(np.arange(size), np.ones(size), np.zeros(size, np.int64), {})
            leaks = False
            for members, outcomes in groups:
                chance, codes, pieces, leaking = self._outcomes(cases, members, outcomes)
                branches, leaks = _cross(branches, chance, codes, pieces), leaks or leaking
            self._budget.spend("transitions", len(branches.rows))
            yield Backup(block, *self._expected_reward(cases, rewards), branches, leaks)

    def _expected_reward(
        self, cases: Cases, rewards: list[tuple[Expr, float, Outcomes]]
    ) -> tuple[np.ndarray, Slopes]:
        expected = np.zeros((len(self._sloped) + 1, len(cases.cells)))
        error = 0.0
        for term, weight, outcomes in rewards:
            drawn, chance = outcomes.weigh(cases)
            value = cases(term, drawn)
            if isinstance(value, Pieces):
                ids = self._piece_ids(value)
                parts = np.moveaxis(self.piece_matrix()[np.broadcast_to(ids, chance.shape)], -1, 0)
                expected += weight * (chance * parts).sum(axis=1)
                error += abs(weight) * max(
                    self._partition.linear(leaf).error(self._magnitude) for leaf in value.leaves
                )
            elif outcomes.draws:
                expected[-1] += weight * (chance * np.where(chance > 0, value, 0.0)).sum(axis=0)
            else:
                expected[-1] += weight * value
        if not np.isfinite(expected).all():
            raise NotSymbolic("the reward is infinite or undefined in some state")
        self.reward_error = max(self.reward_error, error)
        return expected[-1], dict(zip(self._sloped, expected))

    def _piece_ids(self, value: Pieces) -> np.ndarray:
        return np.array(
            [self._piece_index.setdefault(leaf, len(self._piece_index)) for leaf in value.leaves]
        )[value.ids]

    def _outcomes(
        self, cases: Cases, members: list[tuple[FiniteAxis | CutAxis, Expr]], outcomes: Outcomes
    ) -> tuple[np.ndarray | None, np.ndarray, dict[Expr, np.ndarray], bool]:
        """The joint outcomes of axes that share draws, shaped (outcomes, cells). No chance means certain."""
        drawn, chance = outcomes.weigh(cases)
        codes = np.zeros(chance.shape, np.int64)
        pieces, leaks = {}, False
        for axis, root in members:
            if isinstance(axis, CutAxis):
                value = as_pieces(cases(root, drawn))
                codes += self._successors.codes(axis, value, cases)
                if len(axis.form) == 1 and axis.form[0][0] in self._sloped:
                    pieces[axis.form[0][0]] = np.broadcast_to(self._piece_ids(value), chance.shape)
                continue
            index = cases.plain(root, f"the next value of {axis.fluent.payload[0]}", drawn)
            if axis.fluent.type != "bool":
                inside = (index >= axis.low) & (index < axis.low + axis.size)
                if (~inside & (chance > 0)).any():
                    chance, leaks = chance * inside, True
                index = np.where(inside, index - axis.low, 0).astype(np.int32)
            codes += index * np.int64(self._grid.stride(axis))
        if outcomes.count == 1 and not leaks:
            return None, codes, pieces, leaks
        return _merge_equal(chance, [codes, *pieces.values()]), codes, pieces, leaks


def too_many_transitions() -> NotSymbolic:
    return NotSymbolic(f"one backup needs more than {MOST_TRANSITIONS:,} transitions")


def _merge_equal(chance: np.ndarray, results: list[np.ndarray]) -> np.ndarray:
    """Move the probability of each outcome onto an earlier one with the same results."""
    chance = chance.copy()
    for earlier in range(len(chance) - 1 if len(chance) <= FULLY_MERGED_OUTCOMES else 1):
        later = slice(earlier + 1, None)
        moved = chance[later] * np.logical_and.reduce(
            [result[later] == result[earlier] for result in results]
        )
        chance[earlier] += moved.sum(axis=0)
        chance[later] -= moved
    return chance


def _cross(
    old: Branches, chance: np.ndarray | None, codes: np.ndarray, pieces: dict[Expr, np.ndarray]
) -> Branches:
    """Each branch so far, followed by each possible outcome of an independent group."""
    if chance is None:
        added = {fluent: ids[0][old.rows] for fluent, ids in pieces.items()}
        return Branches(old.rows, old.chance, old.codes + codes[0][old.rows], old.pieces | added)
    cell, outcome = np.nonzero(chance.T)
    per_cell = np.bincount(cell, minlength=chance.shape[1])
    counts = per_cell[old.rows]
    if counts.sum() > MOST_TRANSITIONS:
        raise too_many_transitions()
    first = (np.cumsum(per_cell) - per_cell)[old.rows]
    pick = runs(first, counts)
    return Branches(
        np.repeat(old.rows, counts),
        np.repeat(old.chance, counts) * chance[outcome, cell][pick],
        np.repeat(old.codes, counts) + codes[outcome, cell][pick],
        {fluent: np.repeat(ids, counts) for fluent, ids in old.pieces.items()}
        | {fluent: ids[outcome, cell][pick] for fluent, ids in pieces.items()},
    )
