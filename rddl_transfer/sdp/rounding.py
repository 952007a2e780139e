"""How far the simulator's floats can stray from exact arithmetic, and what the engine does about it.

docs/guarantees.md derives each quantity.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

import networkx as nx
import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import Expr
from rddl_transfer.model.tails import Tail
from rddl_transfer.runtime.cells import FRINGE, LATTICE_BITS
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.sdp.partition import Partition
from rddl_transfer.xadd.axes import CutAxis, is_bare, is_bounded, is_integral
from rddl_transfer.xadd.grid import FEASIBILITY_MARGIN, Grid
from rddl_transfer.xadd.linear import Form, on_lattice

# Rounding is followed for so many steps that all later rewards weigh at most this share of one reward.
NEGLECTED = 1e-9
# A generous bound on the relative error of one backup's own float arithmetic.
BACKUP_ERROR = 1e-12
Cut = tuple[Form, Fraction]
CANCELS = "an unbounded real fluent cancels itself, so its rounding has no bound"


@dataclass(frozen=True)
class Rounding:
    # Whether a cut stands for every float near it. If not, it is one exact point with a fringe on each side.
    widens_cuts: bool
    # Whether exact cuts will do: floats are exact from them, and the start leads to no state in a fringe.
    allows_exact_cuts: bool
    # Through so many steps after the first, only a state in a fringe meets one. It is inf if none ever does.
    clear_steps: float
    # In a fringe, comparisons can disagree as in no cell. Rewards there lie within these or the cells' own.
    fringe_rewards: tuple[float, float]
    # No bounded fluent is larger than this.
    magnitude: float
    # The most that one step's arithmetic is off.
    step_error: float
    # A state this near to a cut may be carried across it; one further away never is.
    radius: float
    # The furthest that a state which began within `radius` of a cut drifts from the cut's images.
    drift: float
    # Cuts that a contracting loop converges on, so that a state from the gap beside them can reach them.
    attracting: frozenset[Cut]

    def bins(self, axis: CutAxis, first: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """A `TableAxis`'s edges, bins and needs_lattice, where its digit i begins at the cell `first[i]`."""
        is_cut, side, low, digits = (
            axis.is_cut[first],
            axis.side[first],
            axis.low[first],
            np.arange(len(first)),
        )
        above, near_below = np.nextafter(low, math.inf), np.nextafter(low - self.radius, -math.inf)
        past_near = np.nextafter(np.nextafter(low + self.radius, math.inf), math.inf)
        if is_integral(axis.form) or (self.radius == 0 and not self.widens_cuts):
            return np.where(is_cut, low, above)[1:], digits, None
        if self.widens_cuts:
            on_cut = np.select([(side < 0) | (not axis.has_sides), side == 0], [near_below, low], above)
            return np.where(is_cut, on_cut, past_near)[1:], digits, None
        # Each cut brings four bins: the fringe below it, the cut, the fringe above it and the next gap.
        edges = np.stack([near_below, low, above, past_near], axis=1)[is_cut].ravel()
        fringe = np.full(is_cut.sum(), FRINGE)
        bins = np.append(0, np.stack([fringe, digits[is_cut], fringe, digits[is_cut] + 1], axis=1))
        return edges, bins, None if is_bare(axis.form) else np.arange(len(bins)) % 4 == 2

    def allowance(
        self, total_weight: float, sizes: float, steepest: float, reward_error: float, chance_error: float
    ) -> float:
        """What rounding can do to a value other than by crossing a cut.

        `sizes` bounds a reward plus an intercept, and `steepest` the sum of the slopes.
        """
        sizes += steepest * self.magnitude
        drifted = steepest * (self.step_error + 2 * self.drift)
        return total_weight * (reward_error + drifted + (BACKUP_ERROR + chance_error) * sizes)

    def neglected(self, largest_reward: float) -> float:
        """What may happen after the steps through which rounding is followed."""
        return 2 * NEGLECTED * largest_reward

    def beyond_the_cuts(self, objective: Objective, least: float, greatest: float) -> float:
        """What a fringe can change that is met only after `clear_steps`, for rewards in this range."""
        if self.clear_steps >= (objective.horizon - 1 if objective.is_episode else math.inf):
            return 0.0
        weight = objective.discount ** (self.clear_steps + 1) * objective.total_weight(objective.horizon)
        return float(weight * (greatest - least))

    def check_separation(self, partition: Partition, grid: Grid) -> None:
        """Call this once every point has been located. Points that differ must differ by more than drift."""
        separation = min([partition.decisions.margin, *(axis.separation for axis in grid.cut_axes.values())])
        if 2 * self.drift >= min(separation, FEASIBILITY_MARGIN * self.magnitude) or separation == 0:
            raise NotSymbolic("its cut points lie closer together than floats can keep apart")


def analyse_rounding(partition: Partition, grid: Grid, objective: Objective, tail: Tail) -> Rounding:
    axes, dynamics = grid.cut_axes.values(), partition.subtask.dynamics
    magnitude = max([1.0, *(float(np.abs(axis.points).max(initial=0)) for axis in axes)])
    moves = {leaf: partition.linear(leaf) for images in partition.images.values() for leaf in images}
    leaves = moves | {leaf: partition.linear(leaf) for leaf in partition.decisions.leaves}
    reals = [linear for leaf, linear in leaves.items() if leaf.type == "real"]
    for linear in reals:
        if linear.cancels and not all(is_bounded(dynamics.ranges[f]) for f in linear.reads):
            raise NotSymbolic(CANCELS)
    # A comparison's error counts in units of the form that it cuts, however small the form's factor.
    factors = [abs(float(linear.direction[1])) for linear in reals if linear.weights]
    least_factor = min([1.0, *factors, partition.decisions.least_factor])
    step_error = 2 * max([0.0, *(linear.error(magnitude) for linear in reals)]) / least_factor
    steps = steps_until(objective, NEGLECTED / float(objective.total_weight(objective.horizon)))
    contraction, expansion, attracting = _amplification(partition, grid, steps)
    several = any(not is_bare(form) for form in grid.cut_axes)
    is_exact = (
        not attracting
        and all(linear.is_exact(magnitude) for linear in reals)
        and all(on_lattice(cut) for axis in axes for cut in axis.cuts)
        and not (several and any(linear.bits > LATTICE_BITS for linear in moves.values()))
        # A fluent that cancels itself can take a state from a gap onto a cut, with the error of the gap.
        and not any(linear.cancels for linear in reals)
    )
    if is_exact and not several and not any(linear.scales for linear in reals):
        # Adding exact constants rounds a value once for each coarser binade that it enters, and then no more.
        steps = 1
    if several:
        step_error += 4 * math.ulp(magnitude)
    radius = contraction * (steps + 1) * step_error
    drift = expansion * (radius + steps * step_error)
    # Ints have no fringe.
    has_reals = any(fluent.type == "real" for fluent in partition.subtask.continuous)
    noisy_rewards = _reward_range(partition, tail) if partition.reward_is_noisy and has_reals else None
    has_floor = is_bounded(noisy_rewards or ()) and all(
        is_bounded(dynamics.ranges[fluent]) for fluent in partition.sloped_fluents()
    )
    allows_exact_cuts = is_exact and (
        not has_reals or (has_floor and not partition.is_cut_short and _keeps_clear(partition, grid, radius))
    )
    is_open = has_reals and not (grid.rounds or partition.is_closed)
    return Rounding(
        widens_cuts=grid.rounds,
        allows_exact_cuts=allows_exact_cuts,
        clear_steps=partition.depth if is_open else math.inf,
        fringe_rewards=(0.0, 0.0) if grid.rounds or not noisy_rewards else noisy_rewards,
        magnitude=magnitude,
        step_error=step_error,
        radius=radius,
        drift=drift,
        attracting=attracting,
    )


def inexact_start(dynamics: Dynamics) -> dict[Expr, float]:
    """The start values that are off the lattice. A bound depends on the start state through these alone."""
    start = zip(dynamics.states, dynamics.start)
    return {fluent: value for fluent, value in start if _is_inexact(value)}


def steps_until(objective: Objective, weight: float) -> int:
    """The number of steps after which a reward counts for at most `weight`."""
    if objective.discount == 1:
        return objective.horizon
    steps = math.ceil(math.log(weight) / math.log(objective.discount)) if objective.discount else 1
    return min(steps, objective.horizon) if objective.is_episode else steps


def _is_inexact(value: float) -> bool:
    return math.isfinite(value) and not on_lattice(Fraction(value))


def _reward_range(partition: Partition, tail: Tail) -> tuple[float, float]:
    least = greatest = 0.0
    for term, weight in partition.subtask.rewards:
        bounds = tail.range_of(term)
        low, high = (-math.inf, math.inf) if bounds.undefined else sorted(weight * end for end in bounds)
        least, greatest = least + low, greatest + high
    return float(least), float(greatest)


def _keeps_clear(partition: Partition, grid: Grid, radius: float) -> bool:
    """Whether episodes from the start state are either exact or well clear of the cuts."""
    subtask = partition.subtask
    for form, axis in grid.cut_axes.items():
        start = [subtask.dynamics.start[subtask.places[fluent]] for fluent, _ in form]
        inexact = list(filter(_is_inexact, start))
        if inexact and (not is_bare(form) or (np.abs(axis.points - inexact[0]) <= radius).any()):
            return False
    return True


def _amplification(partition: Partition, grid: Grid, steps: int) -> tuple[float, float, frozenset[Cut]]:
    """How much the distance from a cut can shrink, and grow, while cuts map onto cuts."""
    pieces = [
        (form, linear, read)
        for form, images in partition.images.items()
        for leaf, read in images.items()
        if (linear := partition.linear(leaf)).direction[0] in grid.cut_axes
        and not is_integral(linear.direction[0])
    ]
    factors = [abs(float(linear.direction[1])) for _, linear, _ in pieces]
    if all(factor == 1 for factor in factors):
        return 1.0, 1.0, frozenset()
    edges = []
    for (form, linear, (low, high)), factor in zip(pieces, factors):
        source, targets = linear.direction[0], set(grid.cut_axes[form].cuts)
        for cut in grid.cut_axes[source].cuts:
            image = linear.direction[1] * cut + linear.offset
            if low <= float(cut) <= high and image in targets:
                edges.append(((source, cut), (form, image), factor))
    graph = nx.DiGraph([edge[:2] for edge in edges])
    loop_of = {
        cut: index for index, loop in enumerate(nx.strongly_connected_components(graph)) for cut in loop
    }
    attracting = frozenset(
        end for start, end, factor in edges if factor < 1 and loop_of[start] == loop_of[end]
    )
    index = {cut: number for number, cut in enumerate(graph)}
    shrinking = [
        (index[s], index[e], 1 / factor) for s, e, factor in edges if e not in attracting or factor >= 1
    ]
    growing = [(index[start], index[end], factor) for start, end, factor in edges]
    # A last step may lead from a cut into a gap.
    last = max([1.0, *factors])
    return (
        _worst_product(shrinking, len(index), steps),
        last * _worst_product(growing, len(index), steps),
        attracting,
    )


def _worst_product(edges: list[tuple[int, int, float]], size: int, steps: int) -> float:
    if not edges:
        return 1.0
    starts, ends, factors = map(np.array, zip(*edges))
    worst = np.ones(size)
    for _ in range(steps):
        before = worst.copy()
        np.maximum.at(worst, starts, factors * before[ends])
        if (worst == before).all() or worst.max() > 2.0**60:
            break
    return float(worst.max())
