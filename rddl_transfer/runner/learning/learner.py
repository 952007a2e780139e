"""The one training loop. A method's seeds step together, each with its own weights and random numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from rddl_transfer.policy.stored_network import stored
from rddl_transfer.runner.learning.method import ILLEGAL, Choice, Method, Seen, Step
from rddl_transfer.runner.learning.network import Adam, Stack, random_layers
from rddl_transfer.runner.learning.replay import Replay
from rddl_transfer.runner.settings import EVALUATE_EVERY, Settings
from rddl_transfer.runtime.action_list import greedy, random_legal
from rddl_transfer.simulation.episodes import returns
from rddl_transfer.store.folders import Arrays

# Random numbers come from (seed, stream, block), so neither grouping nor resuming can change them.
WEIGHTS, TRAINING, EVALUATION = range(3)
BLOCK = 128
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
        self.method, self.settings, self.seeds, self.episodes, self.device = (
            method,
            settings,
            seeds,
            episodes,
            device,
        )
        problem, count = method.problem, len(seeds)
        self.problem, self.simulator = problem, problem.simulator
        sizes = [problem.features.size, *[settings.width] * settings.layers, method.outputs]
        self.online, self.target, self.gradient, self.final = (Stack(count, sizes, device) for _ in range(4))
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
        # Rows of (seed, episode, environment steps, return).
        self.curve: list[tuple[int, int, int, float]] = []
        self._seen = method.see(self.states)
        self._block: tuple[int, np.ndarray] = (-1, np.zeros(0))

    @property
    def is_finished(self) -> bool:
        return bool(self.curve) and self.episode.min() >= self.episodes

    @torch.inference_mode()
    def advance(self, steps: int) -> None:
        if not self.curve:
            self._begin()
        for _ in range(steps):
            if self.is_finished:
                return
            self._step()

    def _begin(self) -> None:
        generators = [np.random.default_rng([seed, WEIGHTS]) for seed in self.seeds]
        for index, generator in enumerate(generators):
            self.online.write(index, random_layers(generator, self.sizes))
        self.method.initialise(self.online, self.sizes, generators)
        self.target.flat.copy_(self.online.flat)
        self._evaluate(np.ones(len(self.seeds), bool))

    def _step(self) -> None:
        method, settings, seen = self.method, self.settings, self._seen
        explore, pick, own, noise, batch_rows = self._uniforms()

        progress = np.minimum(self.episode / settings.epsilon_episodes, 1.0)
        explores = explore < settings.epsilon_start + progress * (
            settings.epsilon_end - settings.epsilon_start
        )
        actions = self._greedy(seen)
        if explores.any():
            actions = np.where(explores, random_legal(seen.legal, pick), actions)
        actions = method.steer(seen, Choice(actions, explores, self.clock, own))

        following, rewards, ended = self.simulator.step(self.states, actions, noise)
        if ended.any():
            following = np.where(ended[:, None], self.states, following)
        next_seen = method.see(following)
        ended = ended | ~next_seen.legal.any(axis=1)
        # A time-out is no end: learning bootstraps through it.
        discounts = self.simulator.DISCOUNT * ~ended
        rewards = self.problem.scaled(rewards + discounts * self.problem.offset)
        transition = {
            "features": seen.features,
            "next_features": next_seen.features,
            "next_mask": ILLEGAL * ~next_seen.legal,
            "action": actions,
            "reward": rewards,
            "discount": discounts,
        }
        step = Step(self.steps, self.clock, seen, actions, rewards, discounts, next_seen)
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
        self._seen = self.method.see(self.states)
        # A seed that is finished keeps stepping beside the others, but nothing more of it is recorded.
        counted = over & (self.episode <= self.episodes)
        self.method.end_episode(counted, self.episode, self.steps)
        due = counted & ((self.episode % EVALUATE_EVERY == 0) | (self.episode == self.episodes))
        if due.any():
            self._evaluate(due)

    def _greedy(self, seen: Seen, seeds: np.ndarray | None = None) -> np.ndarray:
        """`seen` holds equally many rows for each of `seeds`, one seed after another."""
        features = torch.from_numpy(seen.features.astype(np.float32)).to(self.device)
        count = len(self.seeds) if seeds is None else len(seeds)
        outputs = self.online.forward(features.view(count, -1, features.shape[1]), seeds)[-1].cpu().numpy()
        return greedy(self.method.q_values(outputs.reshape(len(features), -1), seen.prior), seen.legal)

    def _evaluate(self, due: np.ndarray) -> None:
        indices, count = np.flatnonzero(due), self.settings.evaluation_episodes
        generators = [
            np.random.default_rng([self.seeds[i], EVALUATION, self.episode[i]]) for i in indices.tolist()
        ]
        totals = returns(
            self.simulator,
            self.simulator.reset(len(indices) * count),
            lambda states, _: self._greedy(self.method.see(states), None if due.all() else indices),
            lambda: np.concatenate(
                [generator.random((count, self.simulator.NOISE)) for generator in generators]
            ),
        )
        for index, mean in zip(indices.tolist(), totals.reshape(-1, count).mean(axis=1).tolist()):
            self.curve.append((self.seeds[index], int(self.episode[index]), self.steps, mean))
            self.final.write(index, self.online.read(index))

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

    def network(self, index: int) -> Arrays:
        """One seed's weights at its last evaluation."""
        return stored(self.problem.survey, self.final.read(index))

    def _tensors(self) -> dict[str, torch.Tensor]:
        stacks = {"online": self.online.flat, "target": self.target.flat, "final": self.final.flat}
        return stacks | {"adam_mean": self.optimiser.mean, "adam_square": self.optimiser.square}

    def snapshot(self) -> Arrays:
        arrays: dict[str, Any] = {name: tensor.cpu().numpy() for name, tensor in self._tensors().items()}
        arrays |= {"steps": self.steps, "states": self.states, "episode": self.episode, "clock": self.clock}
        arrays |= {"replay": self.replay.rows[:, : self.steps], "curve": self.curve, **self.method.memory()}
        return {name: np.asarray(value) for name, value in arrays.items()}

    def restore(self, arrays: Arrays) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.from_numpy(arrays[name].copy()))
        self.steps = int(arrays["steps"])
        self.states, self.episode, self.clock = (
            arrays[name].copy() for name in ("states", "episode", "clock")
        )
        self.replay.rows[:, : self.steps] = arrays["replay"]
        self.curve = [
            (int(seed), int(episode), int(steps), mean)
            for seed, episode, steps, mean in arrays["curve"].tolist()
        ]
        self.method.recall(arrays)
        self._seen = self.method.see(self.states)
