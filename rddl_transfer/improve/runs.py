"""The three uses of the learner: to improve a policy, to value one, and to copy one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rddl_transfer.improve.checkpoints import Keeper
from rddl_transfer.improve.effects import guards_of, never_effective
from rddl_transfer.improve.learner import LEARNING_RATE, RISING_ROUNDS, Learner
from rddl_transfer.improve.memory import memory_of, recall
from rddl_transfer.improve.networks import one_fast_thread
from rddl_transfer.improve.task import Fitted, Improved, Snapshot, Task
from rddl_transfer.improve.work import Work
from rddl_transfer.runtime.bound import Greatest, Sum
from rddl_transfer.runtime.learned import FittedValues, LearnedNetwork
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.simulation.episodes import Actor, actor_of
from rddl_transfer.store.folders import Arrays

# The learning rate falls to zero over this last share of a run.
FALLING_SHARE = 2 / 3
# At first the learner discounts by this much, since near rewards have less noise and show a way out of a rut.
FIRST_IMPATIENCE = 0.1
# A trace of it stays, in units of 1 / horizon, so that a policy does not put off what it could do now.
LAST_IMPATIENCE = 0.4
# The heat at which a run starts from a memory.
WARM_HEAT = 0.6
# With a policy but no memory, this share of the work goes to learning that policy's values.
GUIDED_SHARE = 0.1
# In typical advantages. Fitted values get the one with which their greedy policy does best.
CAUTIONS = (0.0, 0.3, 1.0, 3.0)
# A given policy is taken to cost this much for each state, and as much as so many states for each call.
GUIDE_MICROSECONDS, GUIDE_OVERHEAD = 3, 100
# Imitation keeps at most so many numbers of labelled states, and uses each label in several updates.
MOST_KEPT, IMITATION_BATCH = 2**24, 512


def improving(
    task: Task, start: Policy | None, memory: Arrays | None, work: Work, seed: int, device: str
) -> Iterator[Snapshot]:
    learner = Learner(task, work, seed, device, guards_of(task.dynamics, task.reward))
    is_warm = memory is not None and recall(learner, memory)
    guide = None if start is None or is_warm else _charged(actor_of(start, task.simulator), work)
    objective = learner.model.objective
    while True:
        yield Snapshot(work.share, learner.model.steps, learner.policy, partial(memory_of, learner))
        left = 1 - work.share
        if not left:
            return
        heat = WARM_HEAT * left if is_warm else left
        impatience = max(FIRST_IMPATIENCE * heat**2, LAST_IMPATIENCE / max(objective.horizon, 20))
        with one_fast_thread():
            discount = min(objective.discount, 1 - impatience)
            learner.round(heat, _pace(work), discount, guide if work.share < GUIDED_SHARE else None)


def valuing(task: Task, policy: Policy, memory: Arrays | None, work: Work, seed: int, device: str) -> Fitted:
    # Every action needs a value in every state, also where it does something in vain.
    learner = Learner(task, work, seed, device, never_effective(guards_of(task.dynamics, task.reward)))
    if memory is not None:
        recall(learner, memory)
    guide, objective = _charged(actor_of(policy, task.simulator), work), learner.model.objective
    with one_fast_thread():
        while work.share < 1:
            learner.round(WARM_HEAT, _pace(work), objective.discount, guide)
    values = FittedValues(
        policy=policy,
        scored=learner.policy(),
        score_scale=learner.typical_advantage,
        critic=LearnedNetwork(learner.encoder, learner.critic.network.arrays()),
        value_scale=learner.critic.scale,
        mean_reward=float(learner.critic.mean_rewards.sum()),
        objective=objective,
    )
    keeper, choices = Keeper(task.simulator, seed), [replace(values, caution=each) for each in CAUTIONS]
    best = max(choices, key=lambda choice: keeper.judged(Greatest([Sum([choice])])).returns.mean())
    return Fitted(best, learner.model.steps + keeper.steps)


def imitating(task: Task, teacher: Actor, work: Work, seed: int, device: str) -> Improved:
    """DAgger (Ross et al., 2011): the teacher labels each state, and the pupil takes over the steps."""
    learner = Learner(task, work, seed, device, guards={})
    model, lanes, generator, teacher = (
        learner.model,
        learner.lanes,
        learner.generator,
        _charged(teacher, work),
    )
    count = len(lanes.steps_left)
    capacity = max(1, MOST_KEPT // (count * len(lanes.fluents))) * count
    kept = np.empty((capacity, len(lanes.fluents)), lanes.fluents.dtype)
    clocks, labels, rounds = np.empty(capacity, int), np.empty(capacity, int), 0
    with one_fast_thread():
        while work.share < 1:
            rows = slice(rounds * count % capacity, rounds * count % capacity + count)
            rounds += 1
            states = lanes.fluents.T.astype(float)
            kept[rows], clocks[rows], labels[rows] = (
                states,
                lanes.steps_left,
                teacher(states, lanes.steps_left),
            )
            outputs = learner.actor.predict(learner.encoder.inputs(lanes.fluents, lanes.steps_left))
            pupil = learner.head.propose(outputs, states, None, 0.0, generator)[0][0]
            actions = np.where(generator.random(count) < work.share, pupil, labels[rows])
            outcomes = model.step(lanes.fluents, actions[None], generator)
            following = outcomes.fluents[:, 0]
            lives = ~outcomes.ended[0] & model.space.can_act(following.T)
            lives &= lanes.steps_left > model.objective.is_episode
            lanes.advance(following, lives, np.ones(count, bool), 0.0)

            batch = generator.integers(min(rounds * count, capacity), size=IMITATION_BATCH)
            work.spend(learner.head.cost * (count + IMITATION_BATCH))
            scores = learner.actor(learner.encoder.inputs(kept[batch].T, clocks[batch]))
            loss = learner.head.imitation_loss(scores, kept[batch], labels[batch])
            learner.actor.descend(loss, LEARNING_RATE * min(_pace(work), rounds / RISING_ROUNDS))
    # The critic has learned nothing, so there is no memory to hand on.
    return Improved(learner.policy(), {}, model.steps, False)


def _pace(work: Work) -> float:
    return min(1.0, (1 - work.share) / FALLING_SHARE)


def _charged(actor: Actor, work: Work) -> Actor:
    def act(states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        work.spend(GUIDE_MICROSECONDS * (len(states) + GUIDE_OVERHEAD))
        return np.asarray(actor(states, steps_left))

    return act
