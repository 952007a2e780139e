"""Stable-Baselines3's DQN, with our network, batch, updates, scaling and exploration."""

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN

from rddl_transfer.runner.settings import Settings


class Scaled(gymnasium.Env):
    """The target task with Discrete actions, and with observations and rewards scaled as ours are."""

    def __init__(self, artifact, compiled):
        self.task, self.scales, self.compiled = artifact.simulator, artifact.arrays("survey.npz"), compiled
        self.env = artifact.gymnasium_env() if compiled else artifact.pyrddlgym_env()
        # Taking this off every reward takes our offset off every value, since these tasks never terminate.
        self.offset = (1 - self.task.DISCOUNT) * float(self.scales["value_offset"])
        self.scale = float(self.scales["value_scale"])
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(self.task.STATE_FLUENTS),))
        self.action_space = gymnasium.spaces.Discrete(len(self.task.ACTIONS))

    def scaled(self, states):
        return ((states - self.scales["centre"]) * self.scales["gain"]).astype(np.float32)

    def observed(self, seen):
        return self.scaled(seen if self.compiled else self.task.encode([seen])[0])

    def reset(self, *, seed=None, options=None):
        return self.observed(self.env.reset(seed=seed)[0]), {}

    def step(self, action):
        seen, reward, *rest = self.env.step(action if self.compiled else self.task.ACTIONS[action])
        return self.observed(seen), (reward - self.offset) / self.scale, *rest


def sb3_dqn(artifact, seed, steps, *, compiled=False):
    """An environment, on pyRDDLGym or on our `compiled` simulator, and a model set up for so many steps."""
    torch.set_num_threads(1)
    ours, env = Settings(), Scaled(artifact, compiled)
    return env, DQN(
        "MlpPolicy",
        env,
        policy_kwargs={"net_arch": [ours.width] * ours.layers},
        batch_size=ours.batch_size,
        learning_rate=ours.learning_rate,
        buffer_size=ours.replay_size,
        gamma=env.task.DISCOUNT,
        tau=ours.tau,
        target_update_interval=1,
        train_freq=1,
        learning_starts=0,
        exploration_fraction=ours.epsilon_episodes * env.task.HORIZON / steps,
        exploration_final_eps=ours.epsilon_end,
        seed=seed,
    )
