"""The one training loop. A method's seeds step together, each with its own weights and random numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from rddl_transfer.runner.learning.curves import Curves
from rddl_transfer.runner.learning.method import ILLEGAL, Choice, Method, Seen, Transition
from rddl_transfer.runner.learning.network import Adam, Stack, random_layers
from rddl_transfer.runner.learning.replay import Replay
from rddl_transfer.runner.settings import EVALUATE_EVERY, Settings
from rddl_transfer.store.folders import Arrays

# Random numbers come from (seed, stream, block), so neither grouping nor resuming can change them.
WEIGHTS, TRAINING = range(2)
# Steps whose random numbers are drawn at once.
BLOCK = 128
# Wide tasks keep fewer transitions, so that a cohort and its checkpoints stay within memory.
REPLAY_BYTES_A_SEED = 2**26


@contextmanager
def one_thread() -> Iterator[None]:
    """More threads only slow such small products down, and could change how they round."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Learner:
    def __init__(
        self, method: Method, settings: Settings, seeds: Sequence[int], episodes: int, device: str = "cpu"
    ):
        self.method, self.settings, self.seeds, self.episodes = method, settings, seeds, episodes
        problem, count = method.problem, len(seeds)
        self.problem, self.simulator = problem, problem.simulator
        sizes = [problem.feature_count, *[settings.width] * settings.layers, method.outputs]
        self.online, self.target, self.gradient = (Stack(count, sizes, device) for _ in range(3))
        self.optimiser = Adam(self.online.flat, settings.learning_rate)
        self.sizes = sizes
        widths = {"features": sizes[0], "next_features": sizes[0], "next_mask": problem.actions}
        widths |= {"action": 1, "reward": 1, "discount": 1}
        affordable = REPLAY_BYTES_A_SEED // (8 * (sizes[0] + problem.actions))
        capacity = max(1, min(settings.replay_size, episodes * self.simulator.HORIZON, affordable))
        self.replay = Replay(count, capacity, widths | method.fields, device)
        method.attach(self.replay, settings)
        self.steps = 0
        self.states = self.simulator.reset(count)
        self.episode, self.clock = np.zeros(count, int), np.zeros(count, int)
        agents = self.target if method.acts_on_average else self.online
        self.curves = Curves(method, agents, sizes, seeds, settings.evaluation_episodes)
        self._seen = self._look()
        self._block: tuple[int, np.ndarray] = (-1, np.zeros(0))

    @property
    def is_finished(self) -> bool:
        return bool(self.curves.rows) and self.episode.min() >= self.episodes

    @property
    def has_a_finished_seed(self) -> bool:
        return bool(self.curves.rows) and self.episode.max() >= self.episodes

    @torch.inference_mode()
    def advance(self, steps: int) -> None:
        """It stops early when the first seed finishes, and again when the last does."""
        watched = np.ndarray.min if self.has_a_finished_seed else np.ndarray.max
        if not self.curves.rows:
            self._begin()
        for _ in range(steps):
            if watched(self.episode) >= self.episodes:
                return
            self._step()

    def _begin(self) -> None:
        generators = [np.random.default_rng([seed, WEIGHTS]) for seed in self.seeds]
        for index, generator in enumerate(generators):
            self.online.write(index, random_layers(generator, self.sizes))
        self.method.initialise(self.online, self.sizes, generators)
        self.target.flat.copy_(self.online.flat)
        self.curves.evaluate(np.ones(len(self.seeds), bool), self.episode, self.steps)

    def _step(self) -> None:
        method, settings, seen = self.method, self.settings, self._seen
        explore, pick, own, noise, batch_rows = self._uniforms()

        progress = np.minimum(self.episode / settings.epsilon_episodes, 1.0)
        epsilon = settings.epsilon_start + progress * (settings.epsilon_end - settings.epsilon_start)
        values = method.q_values(self.online.outputs(seen.features), seen.prior)
        actions = method.choose(seen, Choice(values, explore < epsilon, self.clock, pick, own))

        following, rewards, ended = self.simulator.step(self.states, actions, noise)
        if ended.any():
            following = np.where(ended[:, None], self.states, following)
        next_seen = method.see(following, np.maximum(seen.steps_left - 1, 1))
        ended = ended | ~next_seen.legal.any(axis=1)
        units = self.problem.units
        # Under `discounted` a time-out is no end, and learning bootstraps through it.
        if units.objective.is_episode:
            ended |= seen.steps_left == 1
        discounts = units.objective.discount * ~ended
        scaled = units.scaled(rewards + discounts * units.offset_at(next_seen.steps_left), seen.steps_left)
        transition = {
            "features": seen.features,
            "next_features": next_seen.features,
            "next_mask": ILLEGAL * ~next_seen.legal,
            "action": actions,
            "reward": scaled,
            "discount": discounts,
        }
        step = Transition(self.steps, self.clock, seen, actions, rewards, scaled, discounts, next_seen)
        self.replay.add(self.steps, transition | method.remember(step))
        self.steps += 1

        self._update(batch_rows)

        self.states, self._seen = following, next_seen
        self.clock += 1
        over = ended | (self.clock == self.simulator.HORIZON)
        if over.any():
            self._next_episode(over, own)

    def _update(self, uniforms: np.ndarray) -> None:
        batch = self.replay.sample(self.steps, uniforms)
        values = self.online.forward(batch["features"])
        upstream = self.method.loss_gradient(
            batch, values[-1], self.target.forward(batch["next_features"])[-1]
        )
        self.online.backward(values, upstream, self.gradient)
        self.optimiser.step(self.gradient.flat, self.steps)
        self.target.flat.lerp_(self.online.flat, self.settings.tau)

    def _next_episode(self, over: np.ndarray, uniforms: np.ndarray) -> None:
        self.episode += over
        self.clock[over] = 0
        self.states[over] = self.simulator.START
        starts = self.problem.exploring_starts
        if starts is not None:
            elsewhere = over & (self.episode % 2 == 1)
            self.states[elsewhere] = starts[(uniforms[elsewhere] * len(starts)).astype(int)]
        self._seen = self._look()
        # A seed that is finished keeps stepping beside the others, but nothing more of it is recorded.
        counted = over & (self.episode <= self.episodes)
        self.method.end_episode(counted, self.episode, self.steps)
        due = counted & ((self.episode % EVALUATE_EVERY == 0) | (self.episode == self.episodes))
        if due.any():
            self.curves.evaluate(due, self.episode, self.steps)

    def _look(self) -> Seen:
        return self.method.see(self.states, self.simulator.HORIZON - self.clock)

    def _uniforms(self) -> tuple[np.ndarray, ...]:
        block, row = divmod(self.steps, BLOCK)
        noise = self.simulator.NOISE
        if self._block[0] != block:
            shape = (BLOCK, 3 + noise + self.settings.batch_size)
            draws = [np.random.default_rng([seed, TRAINING, block]).random(shape) for seed in self.seeds]
            self._block = (block, np.stack(draws, axis=1))
        uniforms = self._block[1][row]
        return (
            uniforms[:, 0],
            uniforms[:, 1],
            uniforms[:, 2],
            uniforms[:, 3 : 3 + noise],
            uniforms[:, 3 + noise :],
        )

    def _tensors(self) -> dict[str, torch.Tensor]:
        stacks = {"online": self.online.flat, "target": self.target.flat}
        return stacks | {"adam_mean": self.optimiser.mean, "adam_square": self.optimiser.square}

    def snapshot(self) -> Arrays:
        arrays: dict[str, Any] = {name: tensor.cpu().numpy() for name, tensor in self._tensors().items()}
        arrays |= {"steps": self.steps, "states": self.states, "episode": self.episode, "clock": self.clock}
        arrays |= self.replay.memory(self.steps) | self.curves.memory() | self.method.memory()
        return {name: np.asarray(value) for name, value in arrays.items()}

    def restore(self, arrays: Arrays) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(arrays[name].copy()))
        self.steps = int(arrays["steps"])
        self.states, self.episode, self.clock = (
            arrays[name].copy() for name in ("states", "episode", "clock")
        )
        self.replay.recall(self.steps, arrays)
        self.curves.recall(arrays)
        self.method.recall(arrays)
        self._seen = self._look()
