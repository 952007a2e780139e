"""Regression of the decisions: the cut points on which the value function is piecewise linear.

Start from the comparisons in the reward, the dynamics and the policy. Each backup adds the preimages of the
cuts so far. Where that closes, every cell maps into one cell under each outcome, and evaluation is exact.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.expr import Expr, constant, postorder
from rddl_transfer.sdp.budget import Meter
from rddl_transfer.sdp.outcomes import Draws, Outcomes
from rddl_transfer.sdp.subtasks import Effect, Subtask
from rddl_transfer.xadd.axes import Bounds, CutAxis, is_bare, is_bounded, is_integral
from rddl_transfer.xadd.cases import Cases, Pieces, as_pieces
from rddl_transfer.xadd.grid import MOST_KEYS, Decisions, Grid, check_size
from rddl_transfer.xadd.linear import Form, Linearizer, rational

# Cuts are exact rationals, at some microseconds an operation.
MOST_CUTS = 30_000
# Scaled cuts double with each backup, and gain little accuracy by then.
MOST_SCALED_CUTS, MOST_SCALED_CELLS = 8192, 2**19
# Each pass finds the decisions that lie one level deeper.
MOST_PASSES = 64
BLOCK_CELLS, BLOCK_ENTRIES = 2**14, 2**21
# An operation on linear pieces costs about as much as so many multiplications.
PIECEWISE_COST = 4
Cuts = dict[Form, set[Fraction]]
# For each linear piece of a form's next value, the range of the form that it reads where it applies.
Images = dict[Expr, tuple[float, float]]


def next_value(form: Form, effect: Effect) -> Expr:
    return a.reduce(Op.ADD, [a.apply(Op.MUL, constant(weight), effect.next_state[f]) for f, weight in form])


def blocks(cells: np.ndarray, entries: float = 1) -> Iterator[np.ndarray]:
    """Runs of cells small enough that arrays of so many entries a cell stay in the processor's cache."""
    size = min(BLOCK_CELLS, max(1, int(BLOCK_ENTRIES // max(entries, 1))))
    return (cells[start : start + size] for start in range(0, len(cells), size))


def cells_where(grid: Grid, cells: np.ndarray, condition: Expr, decisions: Decisions) -> np.ndarray:
    kept = [block[Cases(grid, block, decisions).holds(condition)] for block in blocks(cells)]
    return np.concatenate([cells[:0], *kept])


def valid_cells(grid: Grid, valid: Expr, decisions: Decisions) -> np.ndarray:
    return cells_where(grid, grid.cells_in_bounds(), valid, decisions)


class Partition:
    def __init__(self, subtask: Subtask, draws: Draws, meter: Meter, rounds: bool) -> None:
        self.subtask, self.draws, self._meter, self.rounds = subtask, draws, meter, rounds
        self.linear = Linearizer()
        self.decisions = Decisions()
        self.bounds = cache(self._bounds)
        self.images: dict[Form, Images] = {}
        # Whether regression stopped at the size budget, and not for want of new cuts or of backups.
        self.is_cut_short = False
        # Whether every preimage of a cut is a cut.
        self.is_closed = not subtask.continuous
        # How many backups were regressed, and whether rounding can decide a comparison in the reward.
        self.depth, self.reward_is_noisy = 0, False
        self._cuts: Cuts = {}
        self._rewarded: set[Expr] = set()

    def _decide(self) -> Grid:
        """The coarsest grid that has every decision of the reward, the dynamics and the policy."""
        for _ in range(MOST_PASSES):
            self._cuts = {}
            for fluent in self.subtask.continuous:
                self._add(((fluent, 1),), ())
            for form, thresholds in self.decisions.cuts.items():
                self._add(form, list(thresholds))
            grid, asked = self._grid(), self.decisions.count()
            self._evaluate_all(grid)
            if self.decisions.count() == asked:
                return grid
        raise NotSymbolic("its decisions nest too deeply")

    def regress(self, backups: int, seeds: Cuts) -> Grid:
        """The grid after this many backups, or sooner if they add no further cut. `seeds` are cuts too."""
        if not self.subtask.continuous:
            return self._grid()
        coarse = self._decide()
        for form, points in seeds.items():
            self._add(form, list(points))
        fresh = {form: set(cuts) for form, cuts in self._cuts.items()}
        for _ in range(backups):
            before = {form: set(cuts) for form, cuts in self._cuts.items()} if self._scales() else {}
            added: Cuts = {}
            for form, cuts in fresh.items():
                for source, preimages in self._preimages(coarse, form, cuts):
                    added.setdefault(source, set()).update(self._add(source, preimages))
            fresh = {form: cuts for form, cuts in added.items() if cuts}
            if before and self._outgrows_scaled_budget():
                self._cuts, self.is_cut_short = before, True
                break
            self._check_budget()
            self.depth += 1
            if not fresh:
                self.is_closed = True
                break
        for form in self._cuts:
            self._images(coarse, form)
        return self._grid()

    def sloped_fluents(self) -> list[Expr]:
        """The fluents in which the value is linear, and not just constant, within a cell."""
        sloped, pending = set(), list(self._rewarded)
        while pending:
            fluent = pending.pop()
            if fluent not in sloped:
                sloped.add(fluent)
                pending += [f for leaf in self.images[((fluent, 1),)] for f in self.linear(leaf).weights]
        return [fluent for fluent in self.subtask.continuous if fluent in sloped]

    def _bounds(self, form: Form) -> Bounds:
        ends = []
        for fluent, weight in form:
            bounds = self.subtask.dynamics.ranges[fluent]
            ends.append(
                sorted(weight * (rational(end) if math.isfinite(end) else end) for end in map(float, bounds))
            )
        return sum(low for low, _ in ends), sum(high for _, high in ends)

    def _add(self, form: Form, points: Sequence[Fraction]) -> set[Fraction]:
        """Add cuts, and the axis itself if it is new. Returns the cuts that are new."""
        low, high = self.bounds(form)
        if not (is_bare(form) or is_integral(form) or is_bounded((low, high))):
            raise NotSymbolic("it compares several real fluents, and the invariants do not bound each alone")
        if is_integral(form):
            points = [Fraction(whole(point)) for point in points for whole in (math.floor, math.ceil)]
        known = self._cuts.setdefault(form, set())
        candidates = {*points, *(end for end in (low, high) if isinstance(end, Fraction))}
        new = {point for point in candidates - known if low <= point <= high}
        known |= new
        return new

    def _scales(self) -> bool:
        """Whether a fluent is stretched or shrunk, so that the cuts may double with each backup."""
        linears = [self.linear(leaf) for images in self.images.values() for leaf in images]
        return all(map(is_bare, self._cuts)) and any(
            linear.weights and abs(linear.direction[1]) != 1 for linear in linears
        )

    def _outgrows_scaled_budget(self) -> bool:
        counts = [len(cuts) for form, cuts in self._cuts.items() if not is_integral(form)]
        cells = math.prod(axis.size for axis in self.subtask.finite_axes) * math.prod(
            (4 if self.rounds else 2) * n + 1 for n in counts
        )
        return max(counts, default=0) > MOST_SCALED_CUTS or cells > MOST_SCALED_CELLS

    def _check_budget(self) -> None:
        if any(len(cuts) > MOST_CUTS for cuts in self._cuts.values()):
            raise NotSymbolic(f"its backups need more than {MOST_CUTS:,} cut points on one axis")
        sizes = {form: len(cuts) * (1 if is_integral(form) else 2) + 1 for form, cuts in self._cuts.items()}
        finite = [axis.size for axis in self.subtask.finite_axes]
        check_size([*finite, *(size for form, size in sizes.items() if is_bare(form))])
        check_size([*finite, *sizes.values()], MOST_KEYS)

    def _grid(self) -> Grid:
        self._check_budget()
        axes = []
        for form, cuts in self._cuts.items():
            tests = {cut: list(found) for cut, found in self.decisions.cuts.get(form, {}).items()}
            axes.append(CutAxis(form, self.bounds(form), cuts, tests, self.rounds))
        grid = Grid(self.subtask.finite_axes, axes, self.rounds, self.linear)
        self._meter.check("table values", grid.size * len(self.subtask.choices.rows))
        return grid

    def _evaluate_all(self, grid: Grid) -> None:
        subtask = self.subtask
        cells = valid_cells(grid, subtask.valid, self.decisions)
        roots = dict.fromkeys([subtask.continues, *subtask.policy])
        for effect in subtask.effects:
            roots.update(dict.fromkeys([*(term for term, _ in effect.rewards), *effect.next_state.values()]))
            roots[effect.legal] = None
        rewards = {term for effect in subtask.effects for term, _ in effect.rewards}
        outcomes = {root: self.draws.outcomes(root) for root in roots}
        work = sum(outcomes[root].count * len(postorder([root])) for root in roots)
        self._meter.check("multiplications", PIECEWISE_COST * len(cells) * work)
        for root in roots:
            noisy = self.decisions.noisy
            for cases, drawn, _ in self._each_block(grid, cells, outcomes[root]):
                value = cases(root, drawn)
                for linear in map(self.linear, value.leaves if isinstance(value, Pieces) else ()):
                    self._rewarded.update(linear.weights if root in rewards else ())
            self.reward_is_noisy |= root in rewards and self.decisions.noisy > noisy

    def _each_block(
        self, grid: Grid, cells: np.ndarray, outcomes: Outcomes
    ) -> Iterator[tuple[Cases, dict, np.ndarray]]:
        for block in blocks(cells, outcomes.count):
            cases = Cases(grid, block, self.decisions)
            yield cases, *outcomes.weigh(cases)

    def _images(self, grid: Grid, form: Form) -> Images:
        if form in self.images:
            return self.images[form]
        images = self.images[form] = {}
        cells = valid_cells(grid, self.subtask.valid, self.decisions)
        for root in dict.fromkeys(next_value(form, effect) for effect in self.subtask.effects):
            for cases, drawn, chance in self._each_block(grid, cells, self.draws.outcomes(root)):
                pieces = as_pieces(cases(root, drawn))
                for index, leaf in enumerate(pieces.leaves):
                    applies = ((pieces.ids == index) & (chance > 0)).any(axis=0)
                    if applies.any():
                        low, high = self._range_read(cases, leaf, applies)
                        old_low, old_high = images.get(leaf, (low, high))
                        images[leaf] = (min(low, old_low), max(high, old_high))
        return images

    def _range_read(self, cases: Cases, leaf: Expr, applies: np.ndarray) -> tuple[float, float]:
        source = self.linear(leaf).direction[0]
        axis = cases.grid.cut_axes.get(source)
        if axis is None:
            low, high = self.bounds(source)
            return float(low), float(high)
        coordinate = cases.coordinate(axis)[applies]
        return axis.low[coordinate.min()], axis.high[coordinate.max()]

    def _preimages(
        self, grid: Grid, form: Form, cuts: set[Fraction]
    ) -> Iterator[tuple[Form, list[Fraction]]]:
        ranges: dict[tuple, tuple[float, float]] = {}
        for leaf, (low, high) in self._images(grid, form).items():
            linear = self.linear(leaf)
            if linear.weights:
                key = (*linear.direction, linear.offset)
                old_low, old_high = ranges.get(key, (low, high))
                ranges[key] = (min(low, old_low), max(high, old_high))
        for (source, factor, offset), (low, high) in ranges.items():
            shifted = [cut - offset for cut in cuts]
            points = shifted if factor == 1 else [point / factor for point in shifted]
            preimages = [point for point in points if low <= float(point) <= high]
            if preimages:
                yield source, preimages
