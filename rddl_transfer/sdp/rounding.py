"""How far the simulator's floats can stray from exact arithmetic, and what the grid must do about it.

docs/guarantees.md gives the argument.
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
from rddl_transfer.sdp.partition import Partition
from rddl_transfer.sdp.scope import is_bounded
from rddl_transfer.xadd.axes import is_bare, is_integral
from rddl_transfer.xadd.grid import FEASIBILITY_MARGIN, Grid
from rddl_transfer.xadd.linear import LATTICE_BITS, Form, on_lattice

# Rounding is followed for so many steps that all later rewards weigh at most this share of one reward.
NEGLECTED = 1e-9
Cut = tuple[Form, Fraction]


@dataclass(frozen=True)
class Rounding:
    # Whether floats are exact from every state that lies on cut points.
    is_exact: bool
    # Whether they are exact from every state on the lattice, and keep it there.
    keeps_lattice: bool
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


def analyse_rounding(partition: Partition, grid: Grid, discount: float) -> Rounding:
    axes = grid.cut_axes.values()
    magnitude = max([1.0, *(float(np.abs(axis.points).max(initial=0)) for axis in axes)])
    moves = {leaf: partition.linear(leaf) for images in partition.images.values() for leaf in images}
    leaves = moves | {leaf: partition.linear(leaf) for leaf in partition.decisions.leaves}
    reals = [linear for leaf, linear in leaves.items() if leaf.type == "real"]
    for linear in reals:
        if linear.cancels and not all(is_bounded(partition.scope.dynamics.ranges[f]) for f in linear.reads):
            raise NotSymbolic("an unbounded real fluent cancels itself, so its rounding has no bound")
    # A comparison's error counts in units of the form that it cuts, however small the form's factor.
    factors = [abs(float(linear.direction[1])) for linear in reals if linear.weights]
    least_factor = min([1.0, *factors, partition.decisions.least_factor])
    step_error = 2 * max([0.0, *(linear.error(magnitude) for linear in reals)]) / least_factor
    steps = followed_steps(discount)
    contraction, expansion, attracting = _amplification(partition, grid, steps)
    several = any(not is_bare(form) for form in grid.cut_axes)
    fits = (
        not attracting
        and all(linear.is_exact(magnitude) for linear in reals)
        and all(on_lattice(cut) for axis in axes for cut in axis.cuts)
    )
    keeps_lattice = fits and all(linear.bits <= LATTICE_BITS for linear in moves.values())
    # A fluent that cancels itself can take a state from a gap onto a cut, with the error of the gap.
    is_exact = (keeps_lattice if several else fits) and not any(linear.cancels for linear in reals)
    if is_exact and not several and not any(linear.scales for linear in reals):
        # Adding exact constants rounds a value once for each coarser binade that it enters, and then no more.
        steps = 1
    step_error += 4 * math.ulp(magnitude) * several
    radius = contraction * (steps + 1) * step_error
    drift = expansion * (radius + steps * step_error)
    return Rounding(is_exact, keeps_lattice, magnitude, step_error, radius, drift, attracting)


def inexact_start(dynamics: Dynamics) -> dict[Expr, float]:
    """The start values that are off the lattice. A bound depends on the start state through these alone."""
    start = zip(dynamics.states, dynamics.start)
    return {
        fluent: value for fluent, value in start if math.isfinite(value) and not on_lattice(Fraction(value))
    }


def keeps_clear(dynamics: Dynamics, grid: Grid, rounding: Rounding) -> bool:
    """Whether episodes from the start state are either exact or well clear of the cuts."""
    start = inexact_start(dynamics)
    for form, axis in grid.cut_axes.items():
        inexact = [start[fluent] for fluent, _ in form if fluent in start]
        if inexact and (not is_bare(form) or (np.abs(axis.points - inexact[0]) <= rounding.radius).any()):
            return False
    return True


def check_separation(partition: Partition, grid: Grid, rounding: Rounding) -> None:
    """Call this once every point has been located. Points that differ must differ by more than any drift."""
    separation = min([partition.decisions.margin, *(axis.separation for axis in grid.cut_axes.values())])
    if 2 * rounding.drift >= min(separation, FEASIBILITY_MARGIN * rounding.magnitude) or separation == 0:
        raise NotSymbolic("its cut points lie closer together than floats can keep apart")


def followed_steps(discount: float) -> int:
    return steps_until(discount, NEGLECTED * (1 - discount))


def steps_until(discount: float, weight: float) -> int:
    return math.ceil(math.log(weight) / math.log(discount)) if discount else 1


def _amplification(partition: Partition, grid: Grid, steps: int) -> tuple[float, float, frozenset[Cut]]:
    """How much the distance from a cut can shrink, and grow, while cuts map onto cuts."""
    pieces = [
        (form, linear, span)
        for form, images in partition.images.items()
        for leaf, span in images.items()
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
