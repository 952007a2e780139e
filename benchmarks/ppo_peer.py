"""Stable-Baselines3's PPO, given our batched simulator, our clock input and scaled rewards."""

import time

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from rddl_transfer.runtime.agent import CountingAgent
from rddl_transfer.simulation.comparison import paired_returns

ENVIRONMENTS, LEARNING_RATE = 64, 1e-3
SETTINGS = {"n_steps": 40, "batch_size": 512, "n_epochs": 4, "ent_coef": 0.01, "gae_lambda": 0.9}


class Batched(VecEnv):
    """For tasks whose episodes end only at the horizon."""

    def __init__(self, simulator):
        self.simulator, self.generator = simulator, np.random.default_rng(0)
        seen = gymnasium.spaces.Box(-np.inf, np.inf, (len(simulator.STATE_FLUENTS) + 1,))
        super().__init__(ENVIRONMENTS, seen, gymnasium.spaces.Discrete(len(simulator.ACTIONS)))

    def observed(self, states, steps_left):
        return np.column_stack([states, steps_left / self.simulator.HORIZON]).astype(np.float32)

    def reset(self):
        self.states = self.simulator.reset(ENVIRONMENTS)
        self.steps_left = np.full(ENVIRONMENTS, self.simulator.HORIZON)
        return self.observed(self.states, self.steps_left)

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        self.states, rewards, _ = self.simulator.step(self.states, self.actions, self.generator)
        self.steps_left -= 1
        ended = self.steps_left == 0
        seen = self.reset() if ended.all() else self.observed(self.states, self.steps_left)
        return seen, rewards, ended, [{} for _ in ended]

    def get_attr(self, name, indices=None):
        return [None] * ENVIRONMENTS

    close = set_attr = env_method = env_is_wrapped = None


def ppo_agent(simulator, seconds):
    """After so many CPU seconds: the better of its most likely action and a sampled one."""
    torch.set_num_threads(1)
    env, deadline = Batched(simulator), time.process_time() + seconds

    def rate(_):
        return LEARNING_RATE * min(1.0, max(0.0, 2 * (deadline - time.process_time()) / seconds))

    scaled = VecNormalize(env, norm_obs=False)
    model = PPO("MlpPolicy", scaled, rate, policy_kwargs={"net_arch": [128, 128]}, seed=0, **SETTINGS)
    model.learn(10**9, ConvertCallback(lambda *_: time.process_time() < deadline))

    def actor(deterministic):
        return lambda *moment: model.predict(env.observed(*moment), deterministic=deterministic)[0]

    actors = [actor(True), actor(False)]
    best = paired_returns(simulator, actors, [0], 256).mean(axis=1).argmax()
    return CountingAgent(simulator.ACTION_SPACE, simulator.HORIZON, actors[best])
