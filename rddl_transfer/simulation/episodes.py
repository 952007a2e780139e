"""Whole episodes on a simulator, many at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.simulation.protocols import Simulator, TaskModule

# (states, steps left) -> actions
Actor = Callable[[np.ndarray, np.ndarray], np.ndarray]
Noise = Callable[[], np.ndarray]


class Moment(NamedTuple):
    """One step of every episode. Only the `alive` rows count."""

    states: np.ndarray
    actions: np.ndarray
    noise: np.ndarray
    rewards: np.ndarray
    alive: np.ndarray
    steps_left: np.ndarray


def play(
    simulator: Simulator,
    starts: np.ndarray,
    actor: Actor,
    noise: Noise,
    steps: int,
    steps_left: np.ndarray | None = None,
) -> Iterator[Moment]:
    """The clock counts down from the horizon to 1. With `steps_left`, episodes end when it runs out."""
    space = simulator.ACTION_SPACE
    states, alive = starts, space.can_act(starts)
    clock = np.full(len(starts), simulator.HORIZON) if steps_left is None else steps_left
    for _ in range(steps):
        if not alive.any():
            return
        actions, uniforms = actor(states, clock), noise()
        following, rewards, ended = simulator.step(states, actions, uniforms)
        yield Moment(states, actions, uniforms, np.where(alive, rewards, 0.0), alive, clock)
        alive = alive & ~ended & space.can_act(following)
        if steps_left is not None:
            alive &= clock > 1
        clock = np.maximum(clock - 1, 1)
        # An episode that has ended stays in its last valid state.
        states = following if alive.all() else np.where(alive[:, None], following, states)


def returns(
    simulator: Simulator, starts: np.ndarray, actor: Actor, noise: Noise, steps: int | None = None
) -> np.ndarray:
    """Each episode's return, with the instance's own discount, over its horizon or so many `steps`."""
    total = np.zeros(len(starts))
    for step, moment in enumerate(play(simulator, starts, actor, noise, steps or simulator.HORIZON)):
        total += simulator.EPISODE_DISCOUNT**step * moment.rewards
    return total


def noise_from(generator: np.random.Generator, simulator: Simulator, count: int) -> Noise:
    return lambda: generator.random((count, simulator.NOISE))


def actor_of(policy: Policy, task: TaskModule) -> Actor:
    """The policy as the files of an artifact for this task run it."""

    def act(states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return policy.act(task.ACTION_SPACE, states, task.OBJECTIVE.steps_left(steps_left, len(states)))

    return act


def wanderer(space: ActionSpace, generator: np.random.Generator, count: int) -> Actor:
    """Random actions. Half the episodes tend to repeat their last one, which takes them much further."""
    persistence = np.where(np.arange(count) % 2, generator.uniform(0.5, 0.95, count), 0.0)
    last: np.ndarray | None = None

    def act(states: np.ndarray, _: np.ndarray) -> np.ndarray:
        nonlocal last
        if last is None:
            last = np.zeros(count, int) if space.is_listed else space.idle(states)
        keeps = (generator.random(count) < persistence) & space.is_legal(states, last)
        actions = space.random(states, generator)
        actions[keeps] = last[keeps]
        last = actions
        return actions.copy()

    return act
