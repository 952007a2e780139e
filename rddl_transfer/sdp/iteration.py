"""Iterating the policy's backup to a lower and an upper bound on its value, each with a proven tail."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.sdp.bellman import Bellman
from rddl_transfer.sdp.budget import Budget
from rddl_transfer.sdp.rounding import followed_steps
from rddl_transfer.sdp.spans import Slopes, extremes
from rddl_transfer.xadd.grid import Grid

TOLERANCE = 1e-6
SLOPE_TOLERANCE = 1e-13
CHECK_EVERY = 8
OVERHEAD_OF_A_BACKUP = 10_000


class ValueBounds(NamedTuple):
    """In each cell, lower + slopes . x <= V(x) <= upper + slopes . x. All are 0 where episodes end."""

    lower: np.ndarray
    upper: np.ndarray
    slopes: Slopes
    backups: int


def iterate(
    bellman: Bellman, grid: Grid, discount: float, backups: int | None, budget: Budget
) -> ValueBounds:
    """`backups` of them, or as many as it takes to converge."""
    cells, envelope = bellman.cells, bellman.envelope
    slopes = _solve_slopes(bellman, grid, discount, budget)
    regressed, constant = bellman.regress_slopes(slopes)
    # Any slopes are sound, because what they miss is charged to the intercept at its worst.
    missed = extremes(
        grid, cells, {fluent: regressed[fluent] - slope[cells] for fluent, slope in slopes.items()}
    )
    charges = envelope.charges(slopes)
    if not all(np.isfinite(part).all() for part in (*missed, *charges)):
        raise NotSymbolic("its reward grows with a fluent that the invariants do not bound")
    start = np.zeros(grid.size)
    for fluent, slope in slopes.items():
        ends = np.array(grid.box(fluent, cells))
        start[cells] -= slope[cells] * np.where(
            np.isfinite(ends), ends, np.nan_to_num(ends[::-1], posinf=0, neginf=0)
        ).mean(0)
    is_live = np.zeros(grid.size, bool)
    is_live[cells] = True
    plain = envelope.columns[envelope.columns < grid.size]
    can_end = bellman.leaks or not (is_live[plain].all() and is_live[envelope.members].all())
    product = bellman.repeated_product(len(envelope.extend(start, charges[0], np.minimum)))
    work = len(envelope.columns) + len(envelope.members) + 4 * len(cells) + OVERHEAD_OF_A_BACKUP

    def run(side: int, worst: np.ufunc) -> tuple[np.ndarray, tuple[float, float], int]:
        values, base = start.copy(), constant + missed[side]
        done = 0
        while True:
            budget.spend("multiplications", work)
            following = base + product(envelope.extend(values, charges[side], worst))
            if done == backups or done % CHECK_EVERY == 0:
                tail = _macqueen(following - values[cells], can_end, discount)
                largest = np.abs(following - start[cells]).max(initial=0)
                if (
                    done == backups
                    or tail[1] - tail[0] <= TOLERANCE * largest
                    or discount**done < TOLERANCE**2
                ):
                    return values, tail, done
            values[cells] = following
            done += 1

    lower, (below, above), done = run(0, np.minimum)
    upper = lower
    if len(envelope.members) or np.any(missed[0] != missed[1]):
        upper, (_, above), _ = run(1, np.maximum)
    return ValueBounds(lower + below * is_live, upper + above * is_live, slopes, done)


def _macqueen(residual: np.ndarray, can_end: bool, discount: float) -> tuple[float, float]:
    """How far the fixed point can lie below and above an iterate (MacQueen, 1966).

    The end of an episode is an absorbing state, whose residual is 0.
    """
    if can_end or not len(residual):
        residual = np.append(residual, 0.0)
    return residual.min() / (1 - discount), residual.max() / (1 - discount)


def _solve_slopes(bellman: Bellman, grid: Grid, discount: float, budget: Budget) -> Slopes:
    cells = bellman.cells
    slopes = {fluent: np.zeros(grid.size) for fluent in bellman.reward_slopes}
    # On a cut a fluent has one value, so it needs no slope there.
    varies = {fluent: np.less(*grid.box(fluent, cells)) for fluent in slopes}
    for _ in range(2 * followed_steps(discount) if slopes else 0):
        budget.spend(
            "multiplications",
            8 * (len(slopes) + 1) ** 2 * len(bellman.envelope.columns) + OVERHEAD_OF_A_BACKUP,
        )
        change = largest = 0.0
        for fluent, slope in bellman.regress_slopes(slopes)[0].items():
            slope = slope * varies[fluent]
            change = max(change, np.abs(slope - slopes[fluent][cells]).max(initial=0))
            largest = max(largest, np.abs(slope).max(initial=0))
            slopes[fluent][cells] = slope
        if change <= SLOPE_TOLERANCE * largest:
            return slopes
        if largest > 2.0**100:
            break
    if slopes:
        raise NotSymbolic("its value grows faster than the discount shrinks it")
    return slopes
