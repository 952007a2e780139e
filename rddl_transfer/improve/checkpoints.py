"""Judges a solver's policies as it goes, and keeps the best."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from rddl_transfer.improve.task import Improved, Progress, Snapshot, Task
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.simulation.episodes import actor_of, returns
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.store.folders import Arrays

# The shares of the work after which a policy is judged, at effort 1 and above.
CHECKPOINTS = (0.1, 0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 0.95, 1.0)
# Less effort uses fewer of them, down to the last alone.
CHECKPOINTS_PER_EFFORT = 20
# The steps that judge one policy, over all its episodes, within these limits.
JUDGED_STEPS, FEWEST_EPISODES, MOST_EPISODES, LONGEST_JUDGED = 2**13, 16, 256, 1000
# Keeps these episodes apart from those that any other part draws from the same seed.
PURPOSE = 7001


class Checkpoint(NamedTuple):
    policy: Policy
    returns: np.ndarray


def keep_best(
    task: Task,
    snapshots: Iterator[Snapshot],
    start: Policy | None,
    effort: float,
    seed: int,
    on_progress: Progress | None,
) -> Improved:
    """Ctrl-C ends the search, once there is a policy to give."""
    count = max(1, min(len(CHECKPOINTS), int(effort * CHECKPOINTS_PER_EFFORT)))
    due = [CHECKPOINTS[-1 - index * len(CHECKPOINTS) // count] for index in range(count)]
    keeper, latest, interrupted = Keeper(task.simulator, seed), None, False
    try:
        if start is not None:
            keeper.best = keeper.judged(start)
        for latest in snapshots:
            if keeper.best is None or (due and latest.share >= due[-1]):
                due = [share for share in due if share > latest.share]
                keeper.offer(latest)
            if on_progress and keeper.best:
                on_progress(latest.share, float(keeper.best.returns.mean()))
    except KeyboardInterrupt:
        interrupted = True
        # A second Ctrl-C skips this last checkpoint.
        with suppress(KeyboardInterrupt):
            if latest:
                keeper.offer(latest)
        if keeper.best is None:
            raise
    assert keeper.best is not None
    model_steps = keeper.steps + (latest.model_steps if latest else 0)
    return Improved(keeper.best.policy, keeper.memory, model_steps, interrupted)


class Keeper:
    """Every policy plays the same episodes, with the instance's own discount."""

    def __init__(self, simulator: Simulator, seed: int) -> None:
        self._simulator, self._seed, self.steps = simulator, seed, 0
        self._length = min(simulator.HORIZON, LONGEST_JUDGED)
        affordable = min(max(JUDGED_STEPS // self._length, FEWEST_EPISODES), MOST_EPISODES)
        self._episodes = affordable if simulator.NOISE else 1
        self.best: Checkpoint | None = None
        # That of the best snapshot, or of the latest while none has beaten the start.
        self.memory: Arrays = {}
        self._holds_snapshot = False

    def offer(self, snapshot: Snapshot) -> None:
        challenger = self.judged(snapshot.policy())
        if self.best is None or not _is_ahead(self.best.returns, challenger.returns):
            self.best, self.memory, self._holds_snapshot = challenger, snapshot.memory(), True
        elif not self._holds_snapshot:
            self.memory = snapshot.memory()

    def judged(self, policy: Policy) -> Checkpoint:
        simulator, generator = self._simulator, np.random.default_rng([self._seed, PURPOSE])

        def noise() -> np.ndarray:
            self.steps += self._episodes
            return generator.random((self._episodes, simulator.NOISE))

        starts = simulator.reset(self._episodes)
        with np.errstate(all="ignore"):
            totals = returns(simulator, starts, actor_of(policy, simulator), noise, self._length)
        return Checkpoint(policy, np.where(np.isnan(totals), -np.inf, totals))


def _is_ahead(earlier: np.ndarray, later: np.ndarray) -> bool:
    """A later policy has learned more, so an earlier one must lead by more than a standard error to stay."""
    if not (np.isfinite(earlier).all() and np.isfinite(later).all()):
        return bool((earlier > later).sum() > (earlier < later).sum())
    with np.errstate(all="ignore"):
        lead = earlier - later
        return bool(lead.mean() > lead.std() / np.sqrt(len(lead)))
