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
from rddl_transfer.model import algebra as a
from rddl_transfer.model.expr import Expr, constant, postorder
from rddl_transfer.model.operators import Op
from rddl_transfer.sdp.budget import Budget
from rddl_transfer.sdp.outcomes import Outcomes
from rddl_transfer.sdp.scope import Scope, Step, is_bounded
from rddl_transfer.xadd.axes import Bounds, CutAxis, is_bare, is_integral
from rddl_transfer.xadd.cases import Cases, Pieces, as_pieces
from rddl_transfer.xadd.grid import MOST_KEYS, Decisions, Grid, check_size
from rddl_transfer.xadd.linear import Form, Linearizer, rational

MOST_CUTS = 30_000
MOST_SCALED_CUTS, MOST_SCALED_CELLS = 8192, 2**19
MOST_PASSES = 64
BLOCK_ENTRIES = 2**21
# An operation on linear pieces costs about as much as so many multiplications.
PIECEWISE_COST = 4
Cuts = dict[Form, set[Fraction]]
# For each linear piece of a form's next value, the range of the form that it reads where it applies.
Images = dict[Expr, tuple[float, float]]


def next_value(form: Form, step: Step) -> Expr:
    return a.reduce(Op.ADD, [a.apply(Op.MUL, constant(weight), step.next_state[f]) for f, weight in form])


def blocks(cells: np.ndarray, outcomes: int = 1) -> Iterator[np.ndarray]:
    """Runs of cells small enough that their arrays stay in the processor's cache."""
    size = min(2**14, max(1, BLOCK_ENTRIES // outcomes))
    return (cells[start : start + size] for start in range(0, len(cells), size))


def cells_where(grid: Grid, cells: np.ndarray, condition: Expr, decisions: Decisions) -> np.ndarray:
    kept = [block[Cases(grid, block, decisions).holds(condition)] for block in blocks(cells)]
    return np.concatenate([cells[:0], *kept])


def valid_cells(grid: Grid, valid: Expr, decisions: Decisions) -> np.ndarray:
    return cells_where(grid, grid.cells_in_bounds(), valid, decisions)


class Partition:
    def __init__(self, scope: Scope, rounds: bool) -> None:
        self.scope, self.rounds = scope, rounds
        self.linear = Linearizer()
        self.decisions = Decisions()
        self.bounds = cache(self._bounds)
        self.images: dict[Form, Images] = {}
        # Whether regression stopped at the size budget, and not for want of new cuts or of backups.
        self.is_cut_short = False
        self._cuts: Cuts = {}
        self._rewarded: set[Expr] = set()

    def _decide(self) -> Grid:
        """The coarsest grid that has every decision of the reward, the dynamics and the policy."""
        for _ in range(MOST_PASSES):
            self._cuts = {}
            for fluent in self.scope.continuous:
                self._add(((fluent, 1),), ())
            for form, thresholds in self.decisions.cuts.items():
                self._add(form, list(thresholds))
            grid, asked = self._grid(), self.decisions.count()
            self._evaluate_all(grid)
            if self.decisions.count() == asked:
                return grid
        raise NotSymbolic("its decisions nest too deeply")

    def regress(self, backups: int) -> Grid:
        """The grid after this many backups, or sooner if they add no further cut."""
        if not self.scope.continuous:
            return self._grid()
        coarse = self._decide()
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
            if not fresh:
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
        return [fluent for fluent in self.scope.continuous if fluent in sloped]

    def _bounds(self, form: Form) -> Bounds:
        ends = []
        for fluent, weight in form:
            bounds = self.scope.dynamics.ranges[fluent]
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
        cells = math.prod(axis.size for axis in self.scope.finite_axes) * math.prod(
            (4 if self.rounds else 2) * n + 1 for n in counts
        )
        return max(counts, default=0) > MOST_SCALED_CUTS or cells > MOST_SCALED_CELLS

    def _check_budget(self) -> None:
        if any(len(cuts) > MOST_CUTS for cuts in self._cuts.values()):
            raise NotSymbolic(f"its backups need more than {MOST_CUTS:,} cut points on one axis")
        sizes = {form: len(cuts) * (1 if is_integral(form) else 2) + 1 for form, cuts in self._cuts.items()}
        finite = [axis.size for axis in self.scope.finite_axes]
        check_size([*finite, *(size for form, size in sizes.items() if is_bare(form))])
        check_size([*finite, *sizes.values()], MOST_KEYS)

    def _grid(self) -> Grid:
        self._check_budget()
        axes = []
        for form, cuts in self._cuts.items():
            tests = {cut: list(found) for cut, found in self.decisions.cuts.get(form, {}).items()}
            axes.append(CutAxis(form, self.bounds(form), cuts, tests, self.rounds))
        grid = Grid(self.scope.finite_axes, axes, self.rounds, self.linear)
        Budget().check("table values", grid.size * len(self.scope.actions[0]))
        return grid

    def _evaluate_all(self, grid: Grid) -> None:
        scope = self.scope
        cells = valid_cells(grid, scope.valid, self.decisions)
        roots = dict.fromkeys([scope.continues, *scope.policy])
        for step in scope.steps:
            roots.update(dict.fromkeys([*(term for term, _ in step.rewards), *step.next_state.values()]))
        rewards = {term for step in scope.steps for term, _ in step.rewards}
        outcomes = {root: Outcomes([root]) for root in roots}
        work = sum(outcomes[root].count * len(postorder([root])) for root in roots)
        Budget().check("multiplications", PIECEWISE_COST * len(cells) * work)
        for root in roots:
            for cases, drawn, _ in self._each_block(grid, cells, outcomes[root]):
                value = cases(root, drawn)
                for linear in map(self.linear, value.leaves if isinstance(value, Pieces) else ()):
                    self._rewarded.update(linear.weights if root in rewards else ())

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
        cells = valid_cells(grid, self.scope.valid, self.decisions)
        for root in dict.fromkeys(next_value(form, step) for step in self.scope.steps):
            for cases, drawn, chance in self._each_block(grid, cells, Outcomes([root])):
                pieces = as_pieces(cases(root, drawn))
                for index, leaf in enumerate(pieces.leaves):
                    applies = ((pieces.ids == index) & (chance > 0)).any(axis=0)
                    if applies.any():
                        low, high = self._span(cases, leaf, applies)
                        old_low, old_high = images.get(leaf, (low, high))
                        images[leaf] = (min(low, old_low), max(high, old_high))
        return images

    def _span(self, cases: Cases, leaf: Expr, applies: np.ndarray) -> tuple[float, float]:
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
        spans: dict[tuple, tuple[float, float]] = {}
        for leaf, (low, high) in self._images(grid, form).items():
            linear = self.linear(leaf)
            if linear.weights:
                key = (*linear.direction, linear.offset)
                old_low, old_high = spans.get(key, (low, high))
                spans[key] = (min(low, old_low), max(high, old_high))
        for (source, factor, offset), (low, high) in spans.items():
            shifted = [cut - offset for cut in cuts]
            points = shifted if factor == 1 else [point / factor for point in shifted]
            preimages = [point for point in points if low <= float(point) <= high]
            if preimages:
                yield source, preimages
