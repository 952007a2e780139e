"""The task as the learner steps it: several actions from each state, and a reward signal for each site."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from rddl_transfer.codegen.functions import step_function
from rddl_transfer.improve.sites import Sites
from rddl_transfer.improve.task import Task
from rddl_transfer.improve.work import Work, call_cost

# Rewards are cut off here, so that sums of their squares stay finite.
LARGEST_REWARD = 1e100
# A reward that is not finite counts as so many times the largest finite one. NaN counts as a loss.
INFINITE_REWARD = 10
# The learner looks about so many steps ahead at most, however long the episode is.
FURTHEST_SIGHT = 500
# Random episodes give the first scales of states and rewards.
WALKS, LONGEST_WALK = 64, 40


class Outcomes(NamedTuple):
    """Of K actions in each of N states: (fluents, K, N), (signals, K, N) and (K, N) arrays."""

    fluents: np.ndarray
    rewards: np.ndarray
    ended: np.ndarray


class Model:
    """States are the columns of an array, which holds bools where the task has nothing else."""

    def __init__(self, task: Task, sites: Sites, work: Work) -> None:
        self.space, self.objective, self._work = task.simulator.ACTION_SPACE, task.simulator.OBJECTIVE, work
        # Whether only chance ends the learner's episodes in time.
        self.is_endless = not self.objective.is_episode or self.objective.horizon > FURTHEST_SIGHT
        if self.is_endless:
            self.objective = replace(
                self.objective, discount=min(self.objective.discount, 1 - 1 / FURTHEST_SIGHT)
            )
        signals = sites.signals(task.reward)
        self._signals, self._step = len(signals), step_function(task.dynamics, signals)
        # Often most action fluents are read by nothing.
        table = self.space.columns(np.arange(len(task.simulator.ACTIONS)))
        self._read_actions = {place: table[place] for place in self._step.parameters["action"]}
        self._cost = cache(partial(call_cost, self._step))
        self._all_bool = all(fluent.type == "bool" for fluent in task.dynamics.states)
        self.start = np.array(task.dynamics.start, bool if self._all_bool else float)[:, None]
        self.steps, self._largest_reward = 0, 0.0

    def columns(self, fluents: np.ndarray) -> list[np.ndarray]:
        return list(fluents if self._all_bool else self.space.states.columns(fluents.T))

    def step(self, fluents: np.ndarray, actions: np.ndarray, generator: np.random.Generator) -> Outcomes:
        """The K actions of a state share its noise, and all that the step computes from the state alone."""
        self.steps += actions.size
        self._work.spend(self._cost(actions.size))
        noise = generator.random((self._step.noise, actions.shape[1]))
        taken = {place: values[actions] for place, values in self._read_actions.items()}
        results = self._step(self.columns(fluents), taken, noise)
        following = np.empty((len(fluents), *actions.shape), fluents.dtype)
        rewards = np.empty((self._signals, *actions.shape))
        for row, values in zip([*following, *rewards], results):
            row[...] = values
        return Outcomes(following, self._tamed(rewards), np.broadcast_to(results[-1], actions.shape))

    def walk(self, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The states and the reward signals of some random episodes."""
        fluents, seen, rewards = np.repeat(self.start, WALKS, axis=1), [], []
        for _ in range(min(self.objective.horizon, LONGEST_WALK)):
            outcomes = self.step(fluents, self.space.random(fluents.T, generator)[None], generator)
            seen.append(fluents)
            rewards.append(outcomes.rewards[:, 0])
            following = outcomes.fluents[:, 0]
            fluents = np.where(~outcomes.ended[0] & self.space.can_act(following.T), following, self.start)
        return np.hstack(seen), np.hstack(rewards)

    def _tamed(self, rewards: np.ndarray) -> np.ndarray:
        largest = np.maximum(rewards.max(), -rewards.min())
        if largest <= LARGEST_REWARD:
            self._largest_reward = max(self._largest_reward, float(largest))
            return rewards
        is_finite, rewards = np.isfinite(rewards), rewards.clip(-LARGEST_REWARD, LARGEST_REWARD)
        self._largest_reward = float(np.abs(rewards).max(where=is_finite, initial=self._largest_reward))
        stand_in = INFINITE_REWARD * (self._largest_reward or 1.0)
        return np.where(is_finite, rewards, np.where(rewards > 0, stand_in, -stand_in))
