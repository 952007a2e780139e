"""A proven bound against its own one-step backup, on the emitted files alone.

A right bound L is at most the policy's value Q, and Q is at most L + SLACK. Q equals its own backup, so

    L(s, a) <= E[r + discount * (L(s', policy(s')) + SLACK)].

Some samples pick the pairs that look worst, and fresh ones decide. docs/guarantees.md gives the argument.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from time import thread_time

import numpy as np

from rddl_transfer.audit.claims import gets_floor, value_ceiling
from rddl_transfer.audit.findings import where
from rddl_transfer.audit.statistics import refutes_mean
from rddl_transfer.audit.walks import Pairs, distinct_pairs, walk
from rddl_transfer.simulation.episodes import Moment
from rddl_transfer.simulation.protocols import Bound, Simulator

FALSE_ALARM_RATE = 1e-6
WALKS, LONGEST_WALK, WALKING_SHARE = 64, 60, 0.2
# A batch of backups grows by this factor, and a round of screening keeps one pair in so many.
FACTOR = 4
SMALLEST_BATCH, LARGEST_BATCH = 16, 4096
# A batch may grow while it takes less than this share of the time. A right bound needs about ten batches.
BATCH_SHARE = 1 / 64
# Up to so many times that, it may also grow while most of its time goes on the calls and not on the rows.
OVERHEAD_ALLOWANCE = 8
# So many fresh batches may go to a group of pairs while it keeps looking too high.
MOST_BATCHES = 16
# Wide tasks get fewer rows at once, so that memory grows no faster than the task.
FLUENTS_AT_ONCE = 2**20
# Far more than the rounding of one backup, as a share of the numbers in it.
ROUNDING = 1e-12


@np.errstate(all="ignore")
def check_proof(
    bound: Bound, simulator: Simulator, highest_reward: float, seconds: float = 0.1
) -> str | None:
    """What is wrong, or None. `seconds` of CPU time decide only how many samples it takes.

    No step may pay more than `highest_reward`. If that is inf, no sample can refute a random task's bound.
    """
    started, generator = thread_time(), np.random.default_rng(0)
    pairs = _pairs(bound, simulator, generator, started + WALKING_SHARE * seconds)
    if not pairs.size:
        return None
    backups = _Backups(bound, simulator, pairs, highest_reward, generator)
    try:
        size = backups.affordable_batch(BATCH_SHARE * seconds)
        # Where nothing is random, each batch has been a test already.
        if simulator.NOISE and math.isfinite(highest_reward):
            for group in backups.suspects(size, started + seconds):
                backups.test(group, size, started + seconds)
                if thread_time() > started + seconds:
                    break
    except _Refuted as refuted:
        return str(refuted)
    return None


def _pairs(bound: Bound, simulator: Simulator, generator: np.random.Generator, deadline: float) -> Pairs:
    moments: list[Moment] = []
    for moment in walk(simulator, bound, generator, WALKS, LONGEST_WALK):
        moments.append(moment)
        if thread_time() > deadline or len(moments) * moment.states.size > FLUENTS_AT_ONCE:
            break
    pairs = distinct_pairs(moments, generator)
    # A table looks ahead once for each number of steps in a batch, so only a few are used.
    horizon = simulator.HORIZON
    ladder = np.unique(np.clip([1, 2, horizon // 4, horizon // 2, horizon], 1, horizon))
    pairs = pairs.at(np.resize(np.arange(pairs.size), max(pairs.size, min(len(ladder) * pairs.size, 64))))
    rungs = generator.integers(ladder.searchsorted(pairs.steps_left, "right"))
    pairs = pairs._replace(steps_left=ladder[rungs])
    return pairs.at(~gets_floor(bound, pairs.states))


class _Refuted(Exception):
    pass


class _Backups:
    def __init__(
        self,
        bound: Bound,
        simulator: Simulator,
        pairs: Pairs,
        highest_reward: float,
        generator: np.random.Generator,
    ) -> None:
        self._bound, self._simulator, self._pairs, self._generator = bound, simulator, pairs, generator
        self._claims = np.empty(0)
        # No return is higher, so a backup that is cut down to this still errs on the high side.
        weights = simulator.OBJECTIVE.total_weight(pairs.steps_left)
        self._ceilings = max(highest_reward, 0.0) * weights * (1 + ROUNDING)

    def affordable_batch(self, seconds: float) -> int:
        """Read the bound at more and more pairs and back each up once, until a batch takes this long."""
        size, widest = SMALLEST_BATCH, FLUENTS_AT_ONCE // self._pairs.states.shape[1]
        took = math.inf
        while True:
            new = self._pairs.at(slice(len(self._claims), size))
            if new.size:
                self._claims = np.append(self._claims, self._bound.lower_bound(*new))
            # The clock starts here, since the first value also unpacks the tables.
            started = thread_time()
            self._excesses(np.resize(np.arange(len(self._claims)), size))
            before, took = took, thread_time() - started
            allowed = seconds * (OVERHEAD_ALLOWANCE if took < 2 * before else 1)
            if size >= min(LARGEST_BATCH, widest) or took > allowed:
                return size
            size *= FACTOR

    def suspects(self, size: int, deadline: float) -> list[np.ndarray]:
        """Three groups of pairs, by successive halving: the worst one, all, and the worst few."""
        rounds = list(self._screening(size, deadline))
        return [rounds[-1][:1], rounds[0], rounds[max(len(rounds) - 2, 0)][: FACTOR**2]]

    def test(self, group: np.ndarray, size: int, deadline: float) -> None:
        """Betting stays valid whenever it stops, so it goes on only while the excess looks real."""
        rows, excesses = np.empty(0, int), np.empty(0)
        for _ in range(MOST_BATCHES if len(group) else 0):
            rows = np.append(rows, self._generator.choice(group, size))
            excesses = np.append(excesses, self._excesses(rows[-size:]))
            if refutes_mean(excesses, self._ceilings[rows] - self._claims[rows], FALSE_ALARM_RATE / 3):
                means = np.bincount(rows, excesses)[group] / np.bincount(rows)[group]
                raise self._too_high(group[np.nanargmax(means)], np.nanmax(means))
            if excesses.mean() <= 0 or thread_time() > deadline:
                return

    def _screening(self, size: int, deadline: float) -> Iterator[np.ndarray]:
        """For each round, its pairs from the worst down."""
        rows = np.arange(min(len(self._claims), size // FACTOR))
        while True:
            repeats = size // len(rows)
            excesses = self._excesses(rows.repeat(repeats)).reshape(-1, repeats)
            yield (rows := rows[np.argsort(-excesses.mean(axis=1))])
            if len(rows) <= FACTOR**2 or thread_time() > deadline:
                return
            rows = rows[: len(rows) // FACTOR]

    def _excesses(self, rows: np.ndarray) -> np.ndarray:
        """The bound less one sample of its backup. Under a right bound the mean is at most 0."""
        (states, actions, left), claims = self._pairs.at(rows), self._claims[rows]
        simulator, objective = self._simulator, self._simulator.OBJECTIVE
        following, rewards, ended = simulator.step(states, actions, self._generator)
        left = left - 1 if objective.is_episode else np.ones_like(left)
        goes_on = ~ended & (left > 0) & (objective.discount > 0) & simulator.ACTION_SPACE.can_act(following)
        later = np.zeros(len(rows))
        if goes_on.any():
            # A successor with the safe floor counts as the best possible. Dropping it would bias the rest.
            later[goes_on] = objective.discount * value_ceiling(
                self._bound, following[goes_on], left[goes_on]
            )
        backups = rewards + later + ROUNDING * (np.abs(rewards) + np.abs(later) + np.abs(claims))
        for row in np.flatnonzero(~np.isfinite(claims) | ~(backups > -np.inf))[:1]:
            cause = f"the bound is {claims[row]:.6g}, and a step gives {rewards[row]:.6g} + {later[row]:.6g}"
            raise _Refuted(f"{cause}, {where(simulator, self._pairs, rows[row])}")
        excesses = claims - np.minimum(backups, self._ceilings[rows])
        if not simulator.NOISE and excesses.max() > 0:
            raise self._too_high(rows[excesses.argmax()], excesses.max())
        return excesses

    def _too_high(self, row: int, excess: float) -> _Refuted:
        return _Refuted(
            f"the bound is {self._claims[row]:.6g}, which is about {excess:.3g} more than its own one-step "
            f"backup allows, {where(self._simulator, self._pairs, row)}"
        )
