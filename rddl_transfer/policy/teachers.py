"""A teacher is a policy as its owner has it. It is embedded as it is, or copied into a tree or a network."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rddl_transfer.errors import InputError
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.policy.stored_network import q_network
from rddl_transfer.runtime.action_list import greedy
from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.bound import Greatest, Sum
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.simulation.episodes import Actor, noise_from, play
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.simulation.scales import measure_scales
from rddl_transfer.store.folders import Arrays

# (states, steps left) -> (N, A) Q-values
Scores = Callable[[np.ndarray, np.ndarray], np.ndarray]
# Enough states to notice a policy that is random, or that was misread.
PROBED_STATES = 64
# The first steps of a very long episode show all that a policy does.
LONGEST_EPISODE = 500
# A network's float32 sums depend on the size of the batch in their last digits.
ACTION_TOLERANCE = 1e-4

log = logging.getLogger("rddl_transfer")


@dataclass(frozen=True, eq=False)
class SourceTask:
    """Where a teacher is read, copied and judged: the old reward, from the start where it will be used."""

    dynamics: Dynamics
    simulator: Simulator

    @property
    def space(self) -> ActionSpace:
        return self.simulator.ACTION_SPACE

    @cached_property
    def scales(self) -> Arrays:
        return measure_scales(self.simulator)

    @cached_property
    def states(self) -> np.ndarray:
        """States of random walks, in random order. Each has a legal action."""
        return self.scales["states"][self.space.can_act(self.scales["states"])]

    @property
    def probes(self) -> tuple[np.ndarray, np.ndarray]:
        """A few states, and the steps left as at the start."""
        states = np.resize(self.states, (PROBED_STATES, self.states.shape[1]))
        return states, np.full(PROBED_STATES, self.simulator.HORIZON)

    def visit(
        self, actor: Actor, starts: np.ndarray, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The states of some episodes, and the steps left in each."""
        noise = noise_from(generator, self.simulator, len(starts))
        moments = list(play(self.simulator, starts, actor, noise, self.length))
        states = np.concatenate([moment.states[moment.alive] for moment in moments])
        return states, np.concatenate([moment.steps_left[moment.alive] for moment in moments])

    @property
    def length(self) -> int:
        return min(self.simulator.HORIZON, LONGEST_EPISODE)

    def episodes_for(self, steps: int) -> int:
        return max(16, steps // self.length)


@dataclass(frozen=True, eq=False)
class Teacher:
    # The first fields of the manifest's report: at least its `kind` and `origin`.
    report: dict[str, Any]
    # The actions that it wants, which may be illegal.
    wish: Actor
    # They tell a tree what a wrong action costs.
    scores: Scores | None = None
    # The same policy in a form that generated files can carry, and what the solver knew of it.
    policy: Policy | None = None
    memory: Arrays | None = field(default=None, repr=False)
    q_network: Arrays | None = field(default=None, repr=False)
    reads_the_clock: bool = False

    def actor(self, space: ActionSpace) -> Actor:
        return lambda states, steps_left: space.repaired(states, self.wish(states, steps_left))


def scoring_teacher(report: dict[str, Any], scores: Scores, space: ActionSpace, **known: Any) -> Teacher:
    def best_legal(states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return greedy(scores(states, steps_left), space.legal(states))

    return Teacher(report, best_legal, scores, **known)


def network_teacher(report: dict[str, Any], arrays: Arrays, space: ActionSpace) -> Teacher:
    network = q_network(arrays)
    policy = Greatest([Sum([network])])
    return scoring_teacher(report, lambda states, _: network(states), space, policy=policy, q_network=arrays)


def same_actions(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """An (N,) mask."""
    if first.ndim == 1:
        return first == second
    return np.isclose(first, second, ACTION_TOLERANCE, ACTION_TOLERANCE).all(axis=1)


def check_repeatable(wish: Actor, task: SourceTask) -> None:
    states, steps_left = task.probes
    if not same_actions(wish(states, steps_left), wish(states[::-1], steps_left)[::-1]).all():
        raise InputError("the policy is random or stateful: it gives several actions in one state")
