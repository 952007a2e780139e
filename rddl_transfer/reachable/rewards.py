"""The expected reward of every explored state-action pair."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.ranges import largest_finite
from rddl_transfer.reachable.budget import Budget
from rddl_transfer.reachable.exploration import Exploration
from rddl_transfer.reachable.steps import StepModel
from rddl_transfer.runtime.action_list import ActionList
from rddl_transfer.runtime.lookahead import PAIRS_AT_ONCE

# The allowance for rounding grows with the largest value. So past the horizon, a reward that is this many
# times any within it counts as unknown, as when a fluent doubles with each step. A closed set of states is
# given more room, since it is meant to be exact at every number of steps left.
LARGEST_OPEN_RATIO, LARGEST_CLOSED_RATIO = 1e2, 1e5


class PairRewards(NamedTuple):
    # (actions, states), with -inf for an illegal pair.
    means: np.ndarray
    # The flat places of the legal pairs, in states that no episode needs, whose reward is of no use.
    unknown: np.ndarray
    error: float

    def filled(self, value: float) -> np.ndarray:
        if not len(self.unknown):
            return self.means
        means = self.means.copy()
        means.put(self.unknown, value)
        return means


def pair_rewards(
    model: StepModel, space: ActionList, exploration: Exploration, effort: float, reward: int
) -> PairRewards:
    legal, needed, actions = exploration.legal, exploration.needed, np.unique(model.alike)
    means, largest_size = np.empty(legal.shape), 0.0
    action, size, spend = (
        space.columns(actions[:, None]),
        max(1, PAIRS_AT_ONCE // len(actions)),
        Budget(effort, 1).spend,
    )
    for first in range(0, legal.shape[1], size):
        block = slice(first, first + size)
        state = model.transitions.codes.columns(exploration.codes[:, block])
        with np.errstate(all="ignore"):
            means[:, block], sizes = model.rewards[reward].mean.at(
                state, action, legal[:, block].shape, spend
            )
        largest_size = max(largest_size, largest_finite(sizes[legal[:, block]]))
    is_unknown = legal & ~np.isfinite(means)
    if is_unknown[:, :needed].any():
        raise NotSymbolic("the reward is not a finite number in a state that the start can reach")
    means[~legal] = -np.inf
    if model.objective.is_episode and not exploration.covers_all and needed < legal.shape[1]:
        ratio = LARGEST_CLOSED_RATIO if exploration.depth == np.inf else LARGEST_OPEN_RATIO
        largest = ratio * max(largest_finite(means[:, :needed]), 1.0)
        is_unknown |= legal & (np.abs(means) > largest)
    means[is_unknown] = np.nan
    return PairRewards(means, np.flatnonzero(is_unknown), model.error * largest_size)
