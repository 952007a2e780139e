"""What a learner hands on to a later one on the same dynamics, as flat arrays."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rddl_transfer.improve.learner import Learner
from rddl_transfer.store.folders import Arrays

VERSION = 1
# Rewards that have grown or shrunk by more than this factor have changed their unit, and the values follow.
NEW_UNIT = 4


def memory_of(learner: Learner) -> Arrays:
    return {
        "version": np.array(VERSION),
        "centres": learner.encoder.centres,
        "gains": learner.encoder.gains,
        "reward_size": np.array(learner.reward_size),
        "mean_rewards": learner.critic.mean_rewards,
        "value_scale": np.array(learner.critic.scale),
        **{f"actor_{name}": values for name, values in learner.actor.arrays().items()},
        **{f"critic_{name}": values for name, values in learner.critic.network.arrays().items()},
    }


def recall(learner: Learner, memory: Arrays) -> bool:
    """Start from a memory, if it fits the task. One that does not is left aside."""
    fits = all(
        name in memory
        and (memory[name].shape, memory[name].dtype) == (own.shape, own.dtype)
        and np.isfinite(memory[name]).all()
        for name, own in memory_of(learner).items()
    )
    if not fits or memory["version"] != VERSION or min(memory["reward_size"], memory["value_scale"]) <= 0:
        return False
    learner.encoder = replace(learner.encoder, centres=memory["centres"], gains=memory["gains"])
    for prefix, network in (("actor_", learner.actor), ("critic_", learner.critic.network)):
        network.load({name.removeprefix(prefix): w for name, w in memory.items() if name.startswith(prefix)})
    growth = learner.reward_size / float(memory["reward_size"])
    factor = 1.0 if 1 / NEW_UNIT < growth < NEW_UNIT else growth
    learner.critic.mean_rewards = factor * memory["mean_rewards"]
    learner.critic.scale = factor * float(memory["value_scale"])
    return True
