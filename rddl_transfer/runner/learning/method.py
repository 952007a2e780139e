"""A method changes the learner's target or its choice of action. Unchanged, it is DQN."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from rddl_transfer.runner.learning.network import Stack
from rddl_transfer.runner.learning.replay import Batch, Replay
from rddl_transfer.runner.runs.problem import Problem
from rddl_transfer.runner.settings import Settings
from rddl_transfer.runtime.action_list import greedy, random_legal
from rddl_transfer.runtime.trained import PriorValues
from rddl_transfer.store.folders import Arrays

# Finite, so that multiplying by a discount of 0 gives 0.
ILLEGAL = -1e30


class Seen(NamedTuple):
    """Some states, with all that the network and the method read of them."""

    states: np.ndarray
    steps_left: np.ndarray
    features: np.ndarray
    legal: np.ndarray
    prior: Any = None


class Choice(NamedTuple):
    """What each seed's action is chosen from."""

    values: np.ndarray
    is_random: np.ndarray
    clock: np.ndarray
    # Two uniform numbers: one picks the random action, and one is for the method's own use.
    picks: np.ndarray
    uniforms: np.ndarray


class Transition(NamedTuple):
    """One step of every seed."""

    number: int
    clock: np.ndarray
    before: Seen
    actions: np.ndarray
    rewards: np.ndarray
    # In scaled units, like all other values here.
    scaled_rewards: np.ndarray
    discounts: np.ndarray
    after: Seen


class Method:
    """Plain DQN. Other methods override what they change. Values are in the problem's scaled units."""

    # Whether its agent is the target network, which is an average of recent weights.
    acts_on_average = False

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.outputs = problem.actions
        # The widths of what `remember` adds to a transition.
        self.fields: dict[str, int] = {}

    def attach(self, replay: Replay, settings: Settings) -> None:
        """Called once, before training or resuming."""

    def initialise(
        self, network: Stack, sizes: Sequence[int], generators: Sequence[np.random.Generator]
    ) -> None:
        """May replace the random starting weights."""

    def see(self, states: np.ndarray, steps_left: np.ndarray) -> Seen:
        legal, features = (
            self.problem.simulator.legal_actions(states),
            self.problem.features(states, steps_left),
        )
        return Seen(states, steps_left, features, legal, self.prior(states, steps_left, legal))

    def prior(self, states: np.ndarray, steps_left: np.ndarray, legal: np.ndarray) -> PriorValues | None:
        return None

    def q_values(self, outputs: Any, prior: Any) -> Any:
        """For arrays and tensors alike."""
        return outputs

    def margins(self) -> np.ndarray | None:
        """For each seed, by how much its agent must expect to gain before it leaves the prior's action."""
        return None

    def choose(self, seen: Seen, choice: Choice) -> np.ndarray:
        """Epsilon-greedy."""
        actions = greedy(choice.values, seen.legal)
        if choice.is_random.any():
            return np.where(choice.is_random, random_legal(seen.legal, choice.picks), actions)
        return actions

    def remember(self, step: Transition) -> dict[str, np.ndarray]:
        return {}

    def end_episode(self, over: np.ndarray, episode: np.ndarray, steps: int) -> None:
        """Called when any seed's episode is over."""

    def target(self, batch: Batch, next_values: torch.Tensor) -> torch.Tensor:
        best = next_values.add_(batch["next_mask"]).amax(2, keepdim=True)
        return torch.addcmul(batch["reward"], batch["discount"], best)

    def loss_gradient(self, batch: Batch, outputs: torch.Tensor, next_outputs: torch.Tensor) -> torch.Tensor:
        """The gradient of half the summed squared error with respect to `outputs`, which it overwrites."""
        taken = batch["action"].long()
        error = outputs.gather(2, taken).sub_(self.target(batch, next_outputs))
        return outputs.zero_().scatter_(2, taken, error)

    def memory(self) -> Arrays:
        """What a checkpoint must hold."""
        return {}

    def recall(self, arrays: Arrays) -> None:
        """The reverse of `memory`."""
