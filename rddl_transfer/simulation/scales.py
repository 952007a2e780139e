"""Typical sizes of states and values, from random walks at compile time. Every method scales by them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rddl_transfer.simulation.episodes import Moment, noise_from, play, wanderer
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.store.folders import Arrays

EPISODES, LONGEST_WALK, STATES_KEPT = 256, 100, 2048
# Very wide tasks get fewer walks, so that memory grows no faster than the task.
FLUENTS_AT_ONCE, FEWEST_EPISODES = 2**16, 4
FEATURE_LIMIT = 20.0
# The squares of larger values would overflow.
LARGEST_SCALED = 1e150


def walks(simulator: Simulator) -> Iterator[Moment]:
    generator = np.random.default_rng(0)
    count = min(EPISODES, max(FEWEST_EPISODES, FLUENTS_AT_ONCE // len(simulator.STATE_FLUENTS)))
    actor, noise = wanderer(simulator.ACTION_SPACE, generator, count), noise_from(generator, simulator, count)
    return play(simulator, simulator.reset(count), actor, noise, min(simulator.HORIZON, LONGEST_WALK))


def measure_scales(simulator: Simulator) -> Arrays:
    moments = list(walks(simulator))
    states = np.concatenate([simulator.reset(1), *(moment.states[moment.alive] for moment in moments)])
    is_usable = (np.abs(states) < LARGEST_SCALED).all(axis=1)
    states = (
        np.unique(states[is_usable], axis=0)
        if is_usable.any()
        else np.nan_to_num(states[:1], posinf=0, neginf=0)
    )
    states = np.random.default_rng(0).permutation(states)[:STATES_KEPT]
    rewards = np.concatenate([np.zeros(0), *(moment.rewards[moment.alive] for moment in moments)])
    ending = float((~moments[-1].alive).sum()) / len(rewards) if moments else 1.0
    rewards = rewards[np.abs(rewards) < LARGEST_SCALED]
    rewards = rewards if len(rewards) else np.zeros(1)
    reward_range = float(np.ptp(rewards)) or abs(float(rewards[0])) or 1.0
    objective = simulator.OBJECTIVE
    steps = float(
        replace(objective, discount=objective.discount * (1 - ending)).total_weight(objective.horizon)
    )
    return {
        **_features(simulator, states),
        "states": states,
        "reward_range": np.array(reward_range),
        "value_offset": np.array(rewards.mean() * steps),
        "value_scale": np.array(max(rewards.std(), reward_range / 4) * np.sqrt(steps) / 2),
    }


def _features(simulator: Simulator, states: np.ndarray) -> Arrays:
    rows: list[tuple[int, float, float, int]] = []
    for column, (name, type_) in enumerate(zip(simulator.STATE_FLUENTS, simulator.STATE_TYPES)):
        if name in simulator.ENUM_VALUES:
            rows += [(column, index, 1.0, 1) for index in range(len(simulator.ENUM_VALUES[name]))]
        elif type_ == "bool":
            rows.append((column, 0.5, 2.0, 0))
        else:
            values = states[:, column]
            rows.append((column, values.mean(), 1 / values.std() if np.ptp(values) else 1.0, 0))
    columns, centre, gain, one_hot = np.array(rows, float).T
    return {
        "columns": columns,
        "centre": centre,
        "gain": gain,
        "one_hot": one_hot,
        "limit": np.array(FEATURE_LIMIT),
    }
