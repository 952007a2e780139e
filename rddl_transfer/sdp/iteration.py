"""Repeating a backup: once for each step of an episode, or until its tail is proven small."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.sdp.cell_model import CellModel
from rddl_transfer.sdp.enclosures import Enclosure, extremes
from rddl_transfer.sdp.rounding import steps_until
from rddl_transfer.xadd.grid import Ends

# The width of the tail at which iteration stops, as a share of the largest value.
TOLERANCE = 1e-6
# Finding the tail costs about as much as a backup.
CHECK_EVERY = 8
# A slope this steep is growing without end.
STEEPEST = 2.0**100
# Few discounted values converge in fewer backups, so a budget that lacks them is not begun on.
USUAL_BACKUPS = 64
UNBOUNDED = "its reward grows with a fluent that the invariants do not bound"


class Backup(NamedTuple):
    """`apply` takes a value on the whole grid to the next one on `cells`. Elsewhere episodes have ended."""

    apply: Callable[[Enclosure], Enclosure]
    cells: np.ndarray
    can_end: bool
    # The multiplications of one `apply`.
    work: int


class Iterated(NamedTuple):
    """The value after the first step, for each layer of a table."""

    layers: list[Enclosure]
    backups: int


def expected_backups(model: CellModel, backups: int | None) -> int:
    if model.objective.is_episode:
        return model.layers
    return min(backups or USUAL_BACKUPS, steps_until(model.objective, TOLERANCE))


def iterate(backup: Backup, model: CellModel, backups: int | None) -> Iterated:
    """Under the discounted objective, Q is to have `backups` of them, or as many as it takes to converge."""
    ends = model.grid.ends(model.sloped, backup.cells)

    def on_grid(values: np.ndarray) -> np.ndarray:
        spread = np.zeros(model.grid.size)
        spread[backup.cells] = values
        return spread

    def step(value: Enclosure) -> Enclosure:
        model.meter.spend("multiplications", backup.work)
        return backup.apply(value).flat_on_cuts(ends)

    model.meter.check("multiplications", backup.work * expected_backups(model, backups))
    value = Enclosure.zero(model.grid.size, model.sloped)
    if model.objective.is_episode:
        layers = [value]
        while len(layers) < model.layers:
            layers.append(step(layers[-1]).map(on_grid))
        return Iterated(layers, model.layers)
    discount, last = model.objective.discount, backups - 1 if backups else math.inf
    for done in itertools.count():
        following = step(value)
        if done >= last or done % CHECK_EVERY == 0:
            own = value.map(lambda array: array[backup.cells])
            below, above, width = _macqueen(own, following, ends, backup.can_end, discount)
            if not math.isfinite(width):
                # The first backups bring in the slopes of cells that are unbounded.
                if done >= CHECK_EVERY:
                    raise NotSymbolic(UNBOUNDED)
            elif done >= last or width <= TOLERANCE * _size(following, ends) or discount**done < TOLERANCE**2:
                return Iterated(
                    [Enclosure(own.lower + below, own.upper + above, own.slopes).map(on_grid)], done + 1
                )
        value = following.map(on_grid)
    raise AssertionError


def _macqueen(
    value: Enclosure, following: Enclosure, ends: Ends, can_end: bool, discount: float
) -> tuple[float, float, float]:
    """How far the fixed points can lie below and above an iterate (MacQueen, 1966), and the widest doubt.

    The end of an episode is an absorbing state, whose residual is 0.
    """
    low, high = extremes(ends, {f: following.slopes[f] - slope for f, slope in value.slopes.items()})
    tails = []
    for residual in (following.lower - value.lower, following.upper - value.upper):
        ending = [0.0] if can_end or not len(residual) else []
        tails.append([np.append(residual + low, ending).min(), np.append(residual + high, ending).max()])
    scaled = np.array(tails) / (1 - discount)
    return scaled[0, 0], scaled[1, 1], float(np.ptp(scaled, axis=1).max())


def _size(value: Enclosure, ends: Ends) -> float:
    if any(np.abs(slope).max(initial=0) > STEEPEST for slope in value.slopes.values()):
        raise NotSymbolic("its value grows faster than the discount shrinks it")
    return max(largest_finite(value.lower + extreme) for extreme in extremes(ends, value.slopes))


def largest_finite(values: np.ndarray) -> float:
    largest = max(values.max(initial=0), -values.min(initial=0))
    return float(largest if math.isfinite(largest) else np.abs(values[np.isfinite(values)]).max(initial=0))
