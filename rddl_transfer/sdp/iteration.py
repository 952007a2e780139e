"""Repeating a backup: once for each step of an episode, or until its tail is proven small."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.ranges import largest_finite
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.sdp.cell_model import CellModel
from rddl_transfer.sdp.enclosures import Enclosure, extremes
from rddl_transfer.sdp.rounding import steps_until

# The width of the tail at which iteration stops, as a share of the largest value.
TOLERANCE = 1e-6
# Finding the tail costs about as much as a backup.
CHECK_EVERY = 8
# A slope this steep is growing without end.
STEEPEST = 2.0**100
# Few discounted values converge in fewer backups, so a budget that lacks them is not begun on.
USUAL_BACKUPS = 64
# A leap is worth trying where a backup takes so many multiplications, or after so many backups.
DEAR_BACKUP, MANY_BACKUPS = 10**6, 160
UNBOUNDED = "its reward grows with a fluent that the invariants do not bound"


class Backup(NamedTuple):
    """`apply` takes a value on the whole grid to the next one on `cells`. Elsewhere episodes have ended."""

    apply: Callable[[Enclosure], Enclosure]
    cells: np.ndarray
    can_end: bool
    # The multiplications of one `apply`.
    work: int


class Iterated(NamedTuple):
    """The value after the first step, for each layer of a table. It may lie `doubt` above its upper side."""

    layers: list[Enclosure]
    backups: int
    doubt: float = 0.0
    # Whether its tail already allows for fringes that are met beyond the regressed cuts.
    covers_fringes: bool = False


class Tails(NamedTuple):
    """How far the fixed points can lie below and above an iterate, and the most that either is in doubt."""

    below: float
    above: float
    width: float


def expected_backups(objective: Objective, backups: int | None) -> int:
    if objective.is_episode:
        return objective.horizon
    return min(backups or USUAL_BACKUPS, USUAL_BACKUPS, steps_until(objective, TOLERANCE))


def iterate(backup: Backup, model: CellModel, backups: int | None) -> Iterated:
    """Under the discounted objective, Q is to have `backups` of them, or as many as it takes to converge."""
    model.meter.check("multiplications", backup.work * expected_backups(model.objective, backups))
    iteration = _Iteration(backup, model)
    return iteration.by_steps_left() if model.objective.is_episode else iteration.with_tail(backups)


class _Iteration:
    """Its values are on the backup's cells."""

    def __init__(self, backup: Backup, model: CellModel) -> None:
        self._backup, self._model, self._discount = backup, model, model.objective.discount
        self._ends = model.grid.ends(model.sloped, backup.cells)
        self._zero = Enclosure.zero(len(backup.cells), model.sloped)
        self._places = np.full(model.grid.size, len(backup.cells))
        self._places[backup.cells] = np.arange(len(backup.cells))

    def by_steps_left(self) -> Iterated:
        layers = [self._on_grid(self._zero)]
        while len(layers) < self._model.layers:
            layers.append(self._on_grid(self._step(layers[-1])))
        return Iterated(layers, len(layers))

    def with_tail(self, backups: int | None) -> Iterated:
        value, done, last = self._zero, 0, backups - 1 if backups else math.inf
        while True:
            following = self._step(self._on_grid(value))
            if done >= last or done % CHECK_EVERY == 0:
                tails = self._macqueen(value, following)
                if not math.isfinite(tails.width):
                    # The first backups bring in the slopes of cells that are unbounded.
                    if done >= CHECK_EVERY:
                        raise NotSymbolic(UNBOUNDED)
                elif last <= done <= self._model.rounding.clear_steps < math.inf:
                    return self._truncated(value, done)
                elif done >= last or self._has_converged(following, tails, done):
                    return self._finished(value, tails, done + 1)
                elif not backups and (self._backup.work >= DEAR_BACKUP or done >= MANY_BACKUPS):
                    following = self._leap(value, following, tails)
            value, done = following, done + 1

    def _on_grid(self, value: Enclosure) -> Enclosure:
        return value.map(lambda array: np.append(array, 0.0).take(self._places))

    def _step(self, on_grid: Enclosure) -> Enclosure:
        self._model.meter.spend("multiplications", self._backup.work)
        return self._backup.apply(on_grid).flat_on_cuts(self._ends)

    def _macqueen(self, value: Enclosure, following: Enclosure) -> Tails:
        """The bounds of MacQueen (1966). The end of an episode is an absorbing state with residual 0."""
        slopes = {fluent: following.slopes[fluent] - slope for fluent, slope in value.slopes.items()}
        low, high = extremes(self._ends, slopes)
        ending = [0.0] if self._backup.can_end or not len(value.lower) else []
        residuals = [following.lower - value.lower]
        if not (value.is_exact and following.is_exact):
            residuals.append(following.upper - value.upper)
        ranges = [[np.append(d + low, ending).min(), np.append(d + high, ending).max()] for d in residuals]
        tails = np.array(ranges) / (1 - self._discount)
        return Tails(tails[0, 0], tails[-1, 1], float(np.ptp(tails, axis=1).max()))

    def _has_converged(self, value: Enclosure, tails: Tails, done: int) -> bool:
        if any(np.abs(slope).max(initial=0) > STEEPEST for slope in value.slopes.values()):
            raise NotSymbolic("its value grows faster than the discount shrinks it")
        largest = max(map(largest_finite, value.lower_range(self._ends)))
        return tails.width <= TOLERANCE * largest or self._discount**done < TOLERANCE**2

    def _leap(self, value: Enclosure, following: Enclosure, tails: Tails) -> Enclosure:
        """Where episodes settle in places that pay differently, each residual just shrinks by the discount.

        Summing that series skips most backups. Any iterate gives true bounds, so a leap need only be tried.
        """

        def summed(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            return old + (new - old) / (1 - self._discount)

        lower = summed(value.lower, following.lower)
        upper = lower if value.is_exact and following.is_exact else summed(value.upper, following.upper)
        slopes = {fluent: summed(slope, following.slopes[fluent]) for fluent, slope in value.slopes.items()}
        landed = Enclosure(lower, upper, slopes)
        after = self._step(self._on_grid(landed))
        return after if self._macqueen(landed, after).width < tails.width / 2 else following

    def _truncated(self, value: Enclosure, done: int) -> Iterated:
        """The residuals in fringes are unknown, so each later step may pay any reward."""
        weight = self._discount**done / (1 - self._discount)
        least, greatest = self._model.reward_range
        tails = Tails(weight * least, weight * greatest, weight * (greatest - least))
        return self._finished(value, tails, done + 1)._replace(covers_fringes=True)

    def _finished(self, value: Enclosure, tails: Tails, backups: int) -> Iterated:
        lower = value.lower + tails.below
        if value.is_exact:
            layer = Enclosure(lower, lower, value.slopes)
            return Iterated([self._on_grid(layer)], backups, tails.above - tails.below)
        return Iterated([self._on_grid(Enclosure(lower, value.upper + tails.above, value.slopes))], backups)
