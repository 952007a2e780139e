"""Which policy a run hands back. None replaces the source policy unless it is shown to be better.

Three sets of episodes keep the jobs apart: one picks a challenger, one tests it, and one gives the returns
that are reported. Each decision is a single challenge, however long the curve was.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from rddl_transfer.runner.runs.bundle import Bundle
from rddl_transfer.runner.runs.trained import Candidate, Trained, references
from rddl_transfer.runner.runs.weights import TRAINED_KINDS
from rddl_transfer.runner.settings import PLUS
from rddl_transfer.simulation.comparison import Estimate, default_episodes, leads, paired_returns

# No seed of training is this large, so no curve has seen these episodes.
JUDGING_SEED = 2**20
PICKING, TESTING, REPORTING, LEAD_CHOOSING = range(4)
# Each set's episodes, as multiples of those behind a point of a curve. A test needs most, to see small gains.
EPISODE_MULTIPLES = {PICKING: 2, TESTING: 8, REPORTING: 4}


class Judge:
    def __init__(self, bundle: Bundle, evaluation_episodes: int) -> None:
        self.references, self._episodes = references(bundle), evaluation_episodes
        self._returns: dict[tuple[Candidate, int], np.ndarray] = {}

    @cached_property
    def incumbent(self) -> Candidate:
        source, greedy = self.references["source"], self.references.get("greedy")
        return greedy if greedy and self._leads(greedy, source) else source

    def contender(self, trained: Trained) -> Trained:
        """What a seed puts forward: for md-dqn-plus the most promising of its agents."""
        if trained.name != PLUS:
            return trained
        return max((replace(trained, kind=kind) for kind in TRAINED_KINDS), key=self._promise)

    def winner(self, contenders: Sequence[Trained]) -> Candidate:
        """The most promising contender if it leads both references, and else the incumbent."""
        challenger = max(contenders, key=self._promise)
        wins = all(self._leads(challenger, reference) for reference in self.references.values())
        return challenger if wins else self.incumbent

    def estimate(self, candidate: Candidate) -> Estimate:
        return Estimate.of(self._played(candidate, REPORTING))

    def _promise(self, candidate: Candidate) -> float:
        return float(np.nan_to_num(self._played(candidate, PICKING).mean(), nan=-np.inf))

    def _leads(self, challenger: Candidate, incumbent: Candidate) -> bool:
        return leads(self._played(challenger, TESTING), self._played(incumbent, TESTING))

    def _played(self, candidate: Candidate, purpose: int) -> np.ndarray:
        if (candidate, purpose) not in self._returns:
            simulator = candidate.simulator
            count = min(EPISODE_MULTIPLES[purpose] * self._episodes, default_episodes(simulator))
            (totals,) = paired_returns(simulator, [candidate], [JUDGING_SEED, purpose], count)
            self._returns[candidate, purpose] = totals
        return self._returns[candidate, purpose]
