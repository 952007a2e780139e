"""Where the checks look: the states and actions of walks by chance, by the policy, and by a mix."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rddl_transfer.simulation.episodes import Moment, noise_from, play, wanderer
from rddl_transfer.simulation.protocols import Bound, Simulator

# Each walk takes the policy's action with one of these chances.
OBEDIENCE = (0.0, 0.0, 0.0, 0.0, 0.5, 0.9, 0.0, 1.0)
# Wild actions can drive a state past this, where floats no longer hold every whole number.
LARGEST_STATE = 2.0**50


class Pairs(NamedTuple):
    """States, a legal action in each, and the steps left there."""

    states: np.ndarray
    actions: np.ndarray
    steps_left: np.ndarray

    @property
    def size(self) -> int:
        return len(self.states)

    def at(self, rows: np.ndarray | slice) -> Pairs:
        return Pairs(self.states[rows], self.actions[rows], self.steps_left[rows])


def walk(
    simulator: Simulator, bound: Bound, generator: np.random.Generator, count: int, steps: int
) -> Iterator[Moment]:
    wander, obedience = wanderer(simulator.ACTION_SPACE, generator, count), np.resize(OBEDIENCE, count)

    def actor(states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        actions, obeys = wander(states, steps_left), generator.random(count) < obedience
        if obeys.any():
            own = bound.source_action(states[obeys], steps_left[obeys])
            actions[obeys] = simulator.ACTION_SPACE.repaired(states[obeys], own)
        return actions

    if simulator.OBJECTIVE.is_episode:
        steps = min(steps, simulator.HORIZON)
    return play(simulator, simulator.reset(count), actor, noise_from(generator, simulator, count), steps)


def distinct_pairs(moments: Iterable[Moment], generator: np.random.Generator) -> Pairs:
    """In a random order, except that one from the start state comes first."""
    steps = [Pairs(m.states, m.actions, m.steps_left).at(m.alive) for m in moments]
    pairs = Pairs(*map(np.concatenate, zip(*steps)))
    pairs = pairs.at(np.r_[0, 1 + generator.permutation(pairs.size - 1)])
    # Random weights tell rows apart far faster than sorting them would. A rare tie only drops a pair.
    rows = np.column_stack([pairs.states, pairs.actions])
    firsts = np.unique((rows * generator.random(rows.shape[1])).sum(axis=1), return_index=True)[1]
    is_tame = (np.abs(rows[firsts]) < LARGEST_STATE).all(axis=1) | (firsts == 0)
    return pairs.at(np.sort(firsts[is_tame]))
