"""Whole episodes on a generated simulator, many at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

# (states, legal mask) -> action indices
Actor = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Moment(NamedTuple):
    """One step of every episode. Only the `alive` rows count."""

    states: np.ndarray
    actions: np.ndarray
    noise: np.ndarray
    rewards: np.ndarray
    alive: np.ndarray


def play(
    simulator: Any, starts: np.ndarray, actor: Actor, noise: Callable[[], np.ndarray], steps: int
) -> Iterator[Moment]:
    states, legal = starts, simulator.legal_actions(starts)
    alive = legal.any(axis=1)
    for _ in range(steps):
        if not alive.any():
            return
        actions, uniforms = actor(states, legal), noise()
        following, rewards, ended = simulator.step(states, actions, uniforms)
        yield Moment(states, actions, uniforms, np.where(alive, rewards, 0.0), alive)
        following_legal = simulator.legal_actions(following)
        alive = alive & ~ended & following_legal.any(axis=1)
        # An episode that has ended stays in its last valid state.
        if alive.all():
            states, legal = following, following_legal
        else:
            states, legal = (
                np.where(alive[:, None], following, states),
                np.where(alive[:, None], following_legal, legal),
            )


def returns(simulator: Any, starts: np.ndarray, actor: Actor, noise: Callable[[], np.ndarray]) -> np.ndarray:
    """Each episode's return, with the instance's own horizon and discount."""
    total = np.zeros(len(starts))
    for step, moment in enumerate(play(simulator, starts, actor, noise, simulator.HORIZON)):
        total += simulator.EPISODE_DISCOUNT**step * moment.rewards
    return total


def noise_from(generator: np.random.Generator, simulator: Any, count: int) -> Callable[[], np.ndarray]:
    return lambda: generator.random((count, simulator.NOISE))


def random_legal(legal: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    counts = legal.cumsum(axis=1)
    return (counts > uniforms[:, None] * counts[:, -1:]).argmax(axis=1)


def greedy(values: np.ndarray, legal: np.ndarray) -> np.ndarray:
    return np.where(legal, values, -np.inf).argmax(axis=1)


def wanderer(generator: np.random.Generator, count: int) -> Actor:
    """Random actions. Half the episodes tend to repeat their last one, which takes them much further."""
    last = np.zeros(count, int)
    persistence = np.where(np.arange(count) % 2, generator.uniform(0.5, 0.95, count), 0.0)

    def act(_: np.ndarray, legal: np.ndarray) -> np.ndarray:
        keeps = (generator.random(count) < persistence) & legal[np.arange(count), last]
        last[:] = np.where(keeps, last, random_legal(legal, generator.random(count)))
        return last.copy()

    return act
