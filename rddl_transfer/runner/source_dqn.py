"""Plain DQN on the source task, as the paper gets its source policy."""

from __future__ import annotations

import numpy as np

from rddl_transfer.policy.stored_network import outputs, rescaled, stored
from rddl_transfer.runner.learning.learner import Learner, one_thread
from rddl_transfer.runner.learning.method import Method
from rddl_transfer.runner.learning.network import Stack
from rddl_transfer.runner.runs.problem import Problem, value_units
from rddl_transfer.runner.settings import Settings
from rddl_transfer.runtime.action_list import greedy
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.simulation.episodes import noise_from, returns
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.simulation.scales import measure_scales
from rddl_transfer.store.folders import Arrays

SEEDS = 4
DEFAULT_STEPS, LEAST_EPISODES = 20_000, 100
# Candidates are the mean weights over each of so many parts of training, which cancels much of Adam's noise.
CANDIDATE_TIMES, STEPS_BETWEEN_SAMPLES = 5, 10
JUDGED_STEPS = 40_000


def default_episodes(horizon: int) -> int:
    return max(LEAST_EPISODES, min(1000, DEFAULT_STEPS // horizon))


def train_dqn(simulator: Simulator, episodes: int | None) -> tuple[Arrays, int]:
    """The best network that a few seeds pass through, in the units of the reward, and its episodes.

    Half the episodes start in states of random walks, since a changed reward may lead anywhere.
    """
    scales, episodes = measure_scales(simulator), episodes or default_episodes(simulator.HORIZON)
    starts = scales["states"][simulator.legal_actions(scales["states"]).any(axis=1)]
    units = value_units(scales, _stationary(simulator.OBJECTIVE))
    problem = Problem(simulator, scales, units, exploring_starts=starts)
    learner = Learner(Method(problem), Settings(evaluation_episodes=32), range(SEEDS), episodes)
    candidates = []
    with one_thread():
        for stage in range(1, CANDIDATE_TIMES + 1):
            average, count = Stack(SEEDS, learner.sizes, "cpu"), 0
            while not count or (
                not learner.is_finished and learner.episode.min() < episodes * stage / CANDIDATE_TIMES
            ):
                learner.advance(STEPS_BETWEEN_SAMPLES)
                count += 1
                average.flat.lerp_(learner.online.flat, 1 / count)
            candidates += [stored(scales, average.read(index)) for index in range(SEEDS)]
    best = max(candidates, key=lambda network: _merit(network, simulator, starts))
    return rescaled(best, units.scale, units.offset), episodes


def _stationary(objective: Objective) -> Objective:
    """A tree cannot read the clock, so the network that it is fitted to must not either."""
    discount = objective.discount if objective.discount < 1 else 1 - 1 / objective.horizon
    return Objective("discounted", discount, objective.horizon)


def _merit(network: Arrays, simulator: Simulator, elsewhere: np.ndarray) -> float:
    generator, count = np.random.default_rng(0), max(16, JUDGED_STEPS // simulator.HORIZON)
    starts = np.concatenate([simulator.reset(count), generator.choice(elsewhere, count)])
    noise = noise_from(generator, simulator, len(starts))
    totals = returns(
        simulator,
        starts,
        lambda states, _: greedy(outputs(network, states), simulator.legal_actions(states)),
        noise,
    )
    return float(np.nan_to_num(totals.mean(), nan=-np.inf))
