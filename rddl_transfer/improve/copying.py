"""Copies a policy into a controller by DAgger (Ross et al., 2011): it labels the states of the copy."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rddl_transfer.improve.controllers import blank_controller, memory_of
from rddl_transfer.improve.levers import levers_for
from rddl_transfer.improve.task import Improved, Task
from rddl_transfer.improve.trials import Trials
from rddl_transfer.improve.work import MICROSECONDS_PER_PRODUCT, Work
from rddl_transfer.runtime.controller import Controller, Levers
from rddl_transfer.simulation.episodes import Actor, Moment, actor_of

# A copy must follow a policy that was not made for it, so it is wider than a new controller.
COPY_WIDTH = 96
ROUNDS = 5
# A teacher may be slow, so a round labels one state for so much of the budget, and so many numbers at most.
MICROSECONDS_PER_LABEL, MOST_NUMBERS = 1500, 2**22
# The copy's own actions are disturbed by up to this share of their scale, so that it learns to recover.
DISTURBANCE = 0.1
BATCH, LEARNING_RATE, MICROSECONDS_PER_UPDATE = 256, 0.01, 600
# Errors above this share of an action's scale count in proportion, so that a teacher's jumps blur little.
SMALL_ERROR = 0.02


class Lessons(NamedTuple):
    states: np.ndarray
    steps_left: np.ndarray
    actions: np.ndarray


def copying(task: Task, teacher: Actor, work: Work, seed: int) -> Improved:
    trials = Trials(task, work)
    controller = copied(task, trials, teacher, work.total, np.random.default_rng(seed))
    return Improved(controller, memory_of(controller), trials.steps, False)


def copied(
    task: Task, trials: Trials, teacher: Actor, budget: float, generator: np.random.Generator
) -> Controller:
    """`budget` is in microseconds of work."""
    labels = min(budget / MICROSECONDS_PER_LABEL, MOST_NUMBERS / len(task.dynamics.ranges))
    episodes = max(int(labels / trials.length), 2)
    lessons = _lessons(trials, teacher, teacher, episodes if trials.is_random else 1, generator)
    levers = _scaled_to(lessons.actions, levers_for(task, trials))
    controller = blank_controller(task, levers, lessons.states, COPY_WIDTH, generator)
    products = 3 * BATCH * (controller.hidden.size + controller.output.size)
    update_cost = MICROSECONDS_PER_UPDATE + MICROSECONDS_PER_PRODUCT * products
    updates = max(int(budget / ROUNDS / update_cost), 1)
    for round_ in range(ROUNDS):
        if round_:
            pupil = _disturbed(actor_of(controller, task.simulator), levers, trials, generator)
            more = _lessons(trials, pupil, teacher, episodes, generator)
            lessons = Lessons(*map(np.concatenate, zip(lessons, more)))
        controller = _fitted(controller, lessons, trials, updates, generator)
        trials.work.spend(updates * update_cost)
    return controller


def _lessons(
    trials: Trials, driver: Actor, teacher: Actor, episodes: int, generator: np.random.Generator
) -> Lessons:
    found: list[Lessons] = []

    def watch(moment: Moment) -> None:
        states, steps_left = moment.states[moment.alive], moment.steps_left[moment.alive]
        actions = moment.actions[moment.alive] if driver is teacher else teacher(states, steps_left)
        found.append(Lessons(states, steps_left, actions))

    trials.returns(driver, 0.0, generator, episodes, watch=watch)
    return Lessons(*map(np.concatenate, zip(*found)))


def _scaled_to(actions: np.ndarray, levers: Levers) -> Levers:
    """An unbounded fluent takes its scale from the teacher's actions."""
    scales, sizes = levers.scales.copy(), abs(actions - levers.centres).mean(axis=0)
    scales[levers.unbounded] = np.where(sizes > 0, sizes, 1.0)[levers.unbounded]
    return replace(levers, scales=scales)


def _disturbed(actor: Actor, levers: Levers, trials: Trials, generator: np.random.Generator) -> Actor:
    def act(states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        sizes = np.linspace(0, DISTURBANCE, len(states))[:, None] * levers.scales
        return trials.space.repaired(states, generator.normal(actor(states, steps_left), sizes))

    return act


def _fitted(
    controller: Controller, lessons: Lessons, trials: Trials, updates: int, generator: np.random.Generator
) -> Controller:
    import torch

    from rddl_transfer.improve.networks import one_fast_thread

    low, high = trials.space.bounds(lessons.states)
    targets = controller.levers.outputs_for(lessons.actions).T
    # Where the teacher is at a bound, any output beyond it gives the same action.
    least, most = (
        np.where(lessons.actions <= low, -np.inf, targets),
        np.where(lessons.actions >= high, np.inf, targets),
    )
    table = [controller.sensors.inputs(lessons.states, lessons.steps_left, np.float32).T, least, most]
    inputs, lowest, highest = (torch.from_numpy(np.ascontiguousarray(part, np.float32)) for part in table)
    hidden, output = (torch.tensor(w, requires_grad=True) for w in (controller.hidden, controller.output))
    optimiser = torch.optim.Adam([hidden, output], fused=True)
    with one_fast_thread():
        for update in range(updates):
            rows = torch.from_numpy(generator.integers(len(inputs), size=BATCH))
            features = torch.cat([inputs[rows], torch.relu(inputs[rows] @ hidden.T)], dim=1)
            outputs = features[:, -output.shape[1] :] @ output.T
            nearest = outputs.detach().clamp(lowest[rows], highest[rows])
            optimiser.zero_grad()
            torch.nn.functional.smooth_l1_loss(outputs, nearest, beta=SMALL_ERROR).backward()
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - update / updates)
            optimiser.step()
    return replace(controller, hidden=hidden.detach().numpy(), output=output.detach().numpy())
