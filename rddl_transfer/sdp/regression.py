"""Where each cell goes under each action, as a sparse list of transitions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.dynamics import name_of
from rddl_transfer.model.expr import Expr
from rddl_transfer.sdp.boxes import Boxes
from rddl_transfer.sdp.partition import Partition, blocks, next_value
from rddl_transfer.sdp.rounding import Rounding
from rddl_transfer.sdp.successors import Successors
from rddl_transfer.xadd.axes import CutAxis, FiniteAxis
from rddl_transfer.xadd.cases import Cases, Pieces, as_pieces
from rddl_transfer.xadd.grid import runs

# That one backup holds at once. So many take about 1 GiB while they are put together.
MOST_TRANSITIONS = 2**25
# With more outcomes, comparing every pair costs more than merging them saves.
FULLY_MERGED_OUTCOMES = 8
# Some axes that share draws, each with the expression for its next value.
Coupled = tuple[tuple[FiniteAxis | CutAxis, Expr], ...]


class Transitions(NamedTuple):
    """Sorted by row. Probability that is missing from a row ends the episode, and then it `leaks`."""

    row_count: int
    rows: np.ndarray
    chance: np.ndarray
    codes: np.ndarray
    # For each sloped fluent, the index of the linear piece that gives its next value.
    pieces: dict[Expr, np.ndarray]
    leaks: bool


class Factor(NamedTuple):
    """The joint outcomes of coupled axes, shaped (outcomes, cells). No chance means that one is certain."""

    chance: np.ndarray | None
    codes: np.ndarray
    pieces: dict[Expr, np.ndarray]
    leaks: bool

    @property
    def arrays(self) -> list[np.ndarray]:
        chance = np.ones(self.codes.shape) if self.chance is None else self.chance
        return [chance, self.codes, *self.pieces.values()]


class Factors(NamedTuple):
    """The successors of a block of cells under one action: the product of independent factors."""

    cases: Cases
    by_axes: dict[Coupled, Factor]

    def counts(self) -> np.ndarray:
        """The number of transitions from each cell."""
        counts = np.ones(len(self.cases.cells))
        for factor in self.by_axes.values():
            if factor.chance is not None:
                counts *= np.count_nonzero(factor.chance, axis=0)
        return counts

    def differ_from(self, other: Factors) -> np.ndarray:
        """The cells whose successors may not be the same as under another action."""
        differ = np.zeros(len(self.cases.cells), bool)
        others = {tuple(axis for axis, _ in coupled): factor for coupled, factor in other.by_axes.items()}
        for coupled, factor in self.by_axes.items():
            match = others.get(tuple(axis for axis, _ in coupled))
            if match is None:
                return np.ones_like(differ)
            if match is not factor:
                differ |= _differ(factor, match)
        return differ

    def crossed(self, kept: np.ndarray | None = None) -> Transitions:
        """A row for each cell, or for those at the places `kept`."""
        kept = np.arange(len(self.cases.cells)) if kept is None else kept
        if self.counts()[kept].sum() > MOST_TRANSITIONS:
            raise too_many_transitions()
        factors, size = self.by_axes.values(), len(kept)
        certain = [factor for factor in factors if factor.chance is None]
        codes = sum((factor.codes[0] for factor in certain), np.zeros(len(self.cases.cells), np.int64))
        pieces = {fluent: ids[0, kept] for factor in certain for fluent, ids in factor.pieces.items()}
        leaks = any(factor.leaks for factor in factors)
        result = Transitions(size, np.arange(size), np.ones(size), codes[kept], pieces, leaks)
        for factor in factors:
            if factor.chance is not None:
                result = _cross(result, factor, kept)
        return result


class Regression:
    def __init__(self, partition: Partition, boxes: Boxes, rounding: Rounding) -> None:
        self._partition, self._grid, self._sloped = partition, boxes.grid, partition.sloped_fluents()
        self._successors = Successors(partition, boxes, rounding)
        self._piece_index: dict[Expr, int] = {}
        self._coupled = cache(self._couple)

    def piece_matrix(self) -> np.ndarray:
        """A row for each piece: its weight on each sloped fluent, then its offset."""
        rows = [self._partition.linear(leaf).row(self._sloped) for leaf in self._piece_index]
        return np.array(rows, float).reshape(-1, len(self._sloped) + 1)

    def _piece_ids(self, value: Pieces) -> np.ndarray:
        ids = [self._piece_index.setdefault(leaf, len(self._piece_index)) for leaf in value.leaves]
        return np.array(ids)[value.ids]

    def outcome_counts(self, action: int) -> list[int]:
        outcomes = self._partition.draws.outcomes
        return [outcomes(*(root for _, root in coupled)).count for coupled in self._coupled(action)]

    def factors(self, action: int, cells: np.ndarray, like: Factors | None = None) -> Factors:
        """`like` is another action's on the same cells. What the two share is not computed again."""
        cases = like.cases.fork() if like else Cases(self._grid, cells, self._partition.decisions)
        known = like.by_axes if like else {}
        return Factors(cases, {c: known.get(c) or self._factor(cases, c) for c in self._coupled(action)})

    def transitions(self, action: int, cells: np.ndarray, fan: float) -> Iterator[Transitions]:
        """Block by block, where a cell has about `fan` successors."""
        for block in blocks(cells, max([fan, *self.outcome_counts(action)])):
            yield self.factors(action, block).crossed()

    def _couple(self, action: int) -> list[Coupled]:
        effect, draws = self._partition.subtask.effects[action], self._partition.draws
        roots = [
            effect.next_state[axis.fluent] if isinstance(axis, FiniteAxis) else next_value(axis.form, effect)
            for axis in self._grid.axes
        ]
        groups = draws.independent_groups(roots)
        # Crossing the narrow factors first keeps the lists short for longest.
        groups.sort(key=lambda group: draws.outcomes(*(roots[i] for i in group)).count)
        return [tuple((self._grid.axes[i], roots[i]) for i in group) for group in groups]

    def _factor(self, cases: Cases, coupled: Coupled) -> Factor:
        outcomes = self._partition.draws.outcomes(*(root for _, root in coupled))
        drawn, chance = outcomes.weigh(cases)
        codes = np.zeros(chance.shape, np.int64)
        pieces, leaks = {}, False
        for axis, root in coupled:
            if isinstance(axis, CutAxis):
                value = as_pieces(cases(root, drawn))
                codes += self._successors.codes(axis, value, cases)
                (fluent, _), *others = axis.form
                if not others and fluent in self._sloped:
                    pieces[fluent] = np.broadcast_to(self._piece_ids(value), chance.shape)
                continue
            index = cases.plain(root, f"the next value of {name_of(axis.fluent)}", drawn)
            if axis.fluent.type != "bool":
                inside = (index >= axis.low) & (index < axis.low + axis.size)
                if (~inside & (chance > 0)).any():
                    chance, leaks = chance * inside, True
                index = np.where(inside, index - axis.low, 0).astype(np.int32)
            codes += index * np.int64(self._grid.stride(axis))
        if outcomes.count == 1 and not leaks:
            return Factor(None, codes, pieces, leaks)
        return Factor(_merge_equal(chance, [codes, *pieces.values()]), codes, pieces, leaks)


def too_many_transitions() -> NotSymbolic:
    return NotSymbolic(f"one backup needs more than {MOST_TRANSITIONS:,} transitions")


def join(parts: Iterable[Transitions], sloped: Sequence[Expr]) -> Transitions:
    """The rows of each part in turn."""
    none = np.zeros(0, np.int32)
    listed = [Transitions(0, none, np.zeros(0), np.zeros(0, np.int64), dict.fromkeys(sloped, none), False)]
    row_count = size = 0
    for part in parts:
        listed.append(part._replace(rows=(part.rows + row_count).astype(np.int32)))
        row_count, size = row_count + part.row_count, size + len(part.rows)
        if size > MOST_TRANSITIONS:
            raise too_many_transitions()
    return Transitions(
        row_count,
        np.concatenate([part.rows for part in listed]),
        np.concatenate([part.chance for part in listed]),
        np.concatenate([part.codes for part in listed]),
        {fluent: np.concatenate([part.pieces[fluent] for part in listed]) for fluent in sloped},
        any(part.leaks for part in listed),
    )


def _merge_equal(chance: np.ndarray, results: list[np.ndarray]) -> np.ndarray:
    """Move the probability of each outcome onto an earlier one with the same results."""
    chance = chance.copy()
    if len(chance) <= FULLY_MERGED_OUTCOMES:
        for earlier in range(len(chance) - 1):
            _merge_later(chance, results, earlier)
        return chance
    _merge_later(chance, results, 0)
    # The values of a counting draw that overflow a stock or a queue are neighbours.
    for later in range(len(chance) - 1, 1, -1):
        moved = chance[later] * np.logical_and.reduce([each[later] == each[later - 1] for each in results])
        chance[later - 1] += moved
        chance[later] -= moved
    return chance


def _merge_later(chance: np.ndarray, results: list[np.ndarray], earlier: int) -> None:
    later = slice(earlier + 1, None)
    moved = chance[later] * np.logical_and.reduce([each[later] == each[earlier] for each in results])
    chance[earlier] += moved.sum(axis=0)
    chance[later] -= moved


def _differ(first: Factor, second: Factor) -> np.ndarray:
    """Outcomes are compared in order. Those that one factor has past the other's end must be impossible."""
    shared = min(len(first.codes), len(second.codes))
    (one, *results), (other, *other_results) = first.arrays, second.arrays
    differ = one[:shared] != other[:shared]
    for left, right in zip(results, other_results):
        differ |= (left[:shared] != right[:shared]) & (one[:shared] > 0)
    return differ.any(axis=0) | one[shared:].any(axis=0) | other[shared:].any(axis=0)


def _cross(old: Transitions, factor: Factor, kept: np.ndarray) -> Transitions:
    """Each transition so far, followed by each possible outcome of one more factor."""
    assert factor.chance is not None
    row, outcome = np.divmod(np.flatnonzero(factor.chance.take(kept, axis=1).T != 0), len(factor.chance))
    per_row = np.bincount(row, minlength=len(kept))
    counts, entries = per_row[old.rows], outcome * factor.chance.shape[1] + kept[row]
    pick = runs((np.cumsum(per_row) - per_row)[old.rows], counts)
    pieces = {fluent: np.repeat(ids, counts) for fluent, ids in old.pieces.items()}
    return old._replace(
        rows=np.repeat(old.rows, counts),
        chance=np.repeat(old.chance, counts) * factor.chance.take(entries)[pick],
        codes=np.repeat(old.codes, counts) + factor.codes.take(entries)[pick],
        pieces=pieces | {fluent: ids.take(entries)[pick] for fluent, ids in factor.pieces.items()},
    )
