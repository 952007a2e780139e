"""Stable-Baselines3's DQN on pyRDDLGym, with our network, batch, updates and exploration."""

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN

from rddl_transfer.runner.settings import Settings


class Flat(gymnasium.Env):
    """pyRDDLGym with array observations, scaled as ours are, and Discrete actions."""

    def __init__(self, artifact):
        self.env, self.task = artifact.pyrddlgym_env(), artifact.simulator
        self.survey = artifact.arrays("survey.npz")
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(self.task.STATE_FLUENTS),))
        self.action_space = gymnasium.spaces.Discrete(len(self.task.ACTIONS))

    def scaled(self, states):
        return ((states - self.survey["centre"]) * self.survey["gain"]).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        return self.scaled(self.task.encode([self.env.reset(seed=seed)[0]]))[0], {}

    def step(self, action):
        seen, *rest = self.env.step(self.task.ACTIONS[action])
        return self.scaled(self.task.encode([seen]))[0], *rest


def sb3_dqn(artifact, seed, steps):
    """A model that is set up for so many steps, and its environment."""
    torch.set_num_threads(1)
    ours, env = Settings(), Flat(artifact)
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
