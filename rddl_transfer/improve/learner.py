"""Approximate policy iteration. The critic learns V, and the actor learns the advantages that V implies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rddl_transfer.improve.critic import SMALLEST_SCALE, Critic
from rddl_transfer.improve.effects import Guards, offer_for
from rddl_transfer.improve.inputs import encoder_for, input_ports
from rddl_transfer.improve.lanes import Lanes
from rddl_transfer.improve.list_head import ListHead
from rddl_transfer.improve.model import Model
from rddl_transfer.improve.networks import Network, initial_weights
from rddl_transfer.improve.restarts import Restarts
from rddl_transfer.improve.sites import Port, find_sites
from rddl_transfer.improve.task import Task
from rddl_transfer.improve.work import Work
from rddl_transfer.runtime.learned import LearnedNetwork, ScoredPolicy
from rddl_transfer.simulation.episodes import Actor

STEPS_IN_ROUND, UPDATES_IN_ROUND = 4, 2
# There are as many lanes as leave the budget so many rounds. Fewer would spend their time calling NumPy.
ROUNDS_WANTED, FEWEST_LANES, MOST_LANES = 500, 64, 512
LEARNING_RATE = 0.012
# The rate rises over the first rounds, while the optimiser finds its axes.
RISING_ROUNDS = 10
# Of the local networks. The actor's is deeper, since it must foresee the step that the critic is shown.
ACTOR_LAYERS, CRITIC_LAYERS = 5, 3
# The lambda of TD(lambda).
TRACE = 0.7
# How far each round moves the typical advantage towards what it saw.
ADAPTATION = 0.05
# What a step of the lanes takes beside the model and the networks: in all, and for each number that it moves.
MICROSECONDS_PER_STEP, MICROSECONDS_PER_NUMBER = 450, 0.002


class Backups(NamedTuple):
    """One step of the lanes. The last axis of each array is the lane."""

    fluents: np.ndarray
    steps_left: np.ndarray
    inputs: np.ndarray
    # The candidates, and the value of each.
    actions: np.ndarray
    q: np.ndarray
    # For each signal, the value of the policy's own action, and that of the state where the lane went.
    own_q: np.ndarray
    next_values: np.ndarray
    goes_on: np.ndarray


class Learner:
    def __init__(self, task: Task, work: Work, seed: int, device: str, guards: Guards) -> None:
        """An action fluent is tried only where its `guards` let it have an effect."""
        self.work, self.generator = work, np.random.default_rng(seed)
        sites = find_sites(task.dynamics)
        self.model = Model(task, sites, work)
        seen, rewards = self.model.walk(self.generator)
        self.head = ListHead(task, offer_for(task.dynamics, guards, seen))
        self.encoder = encoder_for(task.dynamics, self.model.objective, seen)
        inputs = input_ports(self.encoder, task.dynamics, sites)

        def network(outputs: Sequence[Port], local_layers: int) -> Network:
            wiring = sites.wiring(inputs, outputs)
            weights = initial_weights(len(inputs), len(outputs), wiring, local_layers, self.generator)
            return Network(weights, wiring, work, device)

        self.actor = network([sites.port(*output) for output in self.head.outputs], ACTOR_LAYERS)
        self.reward_size = float(np.sqrt(np.square(rewards).mean(axis=1).max())) or 1.0
        self.critic = Critic(
            network(sites.signal_ports, CRITIC_LAYERS), rewards.mean(axis=1), self.reward_size
        )
        self.typical_advantage, self._rounds = 0.0, 0
        self._restarts = Restarts(task, self.model, self.encoder)
        self.lanes = Lanes(self.model, self._restarts, self._lane_count(), self.generator)

    def policy(self) -> ScoredPolicy:
        return self.head.policy(LearnedNetwork(self.encoder, self.actor.arrays()))

    def round(self, heat: float, pace: float, discount: float, guide: Actor | None = None) -> None:
        """Some steps, and then some updates at `pace` times the full rate. V is that of `guide`, if given."""
        self._rounds += 1
        rate = LEARNING_RATE * min(pace, self._rounds / RISING_ROUNDS)
        steps = [self._step(heat, discount, guide) for _ in range(STEPS_IN_ROUND)]
        seen = Backups(*(np.concatenate(parts, axis=-1) for parts in zip(*steps)))
        self._restarts.add(seen.fluents, seen.inputs, seen.steps_left, self.generator)
        errors = _later_errors(steps, TRACE * discount)
        weights = self.model.objective.total_weight(seen.steps_left)
        targets = self.critic.standardised(seen.own_q + TRACE * discount * errors, errors, weights)
        advantages = self._advantages(seen.q)
        for batch in np.split(self.generator.permutation(len(weights)), UPDATES_IN_ROUND):
            inputs = seen.inputs.take(batch, axis=1)
            self.critic.learn(inputs, targets.take(batch, axis=1), rate)
            outputs = self.actor(inputs)
            loss = self.head.loss(outputs, seen.actions[:, batch], advantages[:, batch], heat)
            self.actor.descend(loss, rate)

    def _step(self, heat: float, discount: float, guide: Actor | None) -> Backups:
        model, fluents, steps_left = self.model, self.lanes.fluents, self.lanes.steps_left
        inputs, lanes = self.encoder.inputs(fluents, steps_left), np.arange(len(steps_left))
        own = guide(fluents.T.astype(float), steps_left) if guide else None
        actions, followed = self.head.propose(
            self.actor.predict(inputs), fluents.T, own, heat, self.generator
        )
        outcomes = model.step(fluents, actions, self.generator)
        numbers = (len(inputs) + len(outcomes.rewards)) * actions.size
        self.work.spend(
            MICROSECONDS_PER_STEP + MICROSECONDS_PER_NUMBER * numbers + self.head.cost * len(lanes)
        )

        places, which = _distinct(outcomes.fluents)
        successors = outcomes.fluents.reshape(len(fluents), -1).take(places, axis=1)
        clock = steps_left[places % len(lanes)] - model.objective.is_episode
        values = self.critic.values(
            self.encoder.inputs(successors, clock), model.objective.total_weight(clock)
        )
        lives = ~outcomes.ended & (model.space.can_act(successors.T) & (clock > 0))[which]
        q = outcomes.rewards.sum(axis=0) + discount * lives * values.sum(axis=0)[which]
        own_q = outcomes.rewards[:, 0] + discount * lives[0] * values.take(which[0], axis=1)

        went, has_choice = which[followed, lanes], (which != which[0]).any(axis=0)
        goes_on = self.lanes.advance(successors.take(went, axis=1), lives[followed, lanes], has_choice, heat)
        return Backups(fluents, steps_left, inputs, actions, q, own_q, values.take(went, axis=1), goes_on)

    def _advantages(self, q: np.ndarray) -> np.ndarray:
        """In units of their typical size, over the states where the action matters."""
        advantages = q - q.mean(axis=0)
        mattering = int(np.count_nonzero(np.ptp(q, axis=0)))
        size = float(np.abs(advantages).sum()) / (len(q) * max(1, mattering))
        adapted = self.typical_advantage + ADAPTATION * (size - self.typical_advantage)
        self.typical_advantage = max(adapted, size / 2, SMALLEST_SCALE)
        return (advantages / self.typical_advantage).astype(np.float32)

    def _lane_count(self) -> int:
        """An update applies a network three times over: once forwards, and twice backwards."""
        cost = self.head.cost + (self.head.candidates + 3) * self.critic.network.cost + 4 * self.actor.cost
        affordable = self.work.total / (ROUNDS_WANTED * STEPS_IN_ROUND * cost)
        return int(np.clip(affordable, FEWEST_LANES, MOST_LANES)) // 16 * 16


def _distinct(successors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat places of the (fluents, K, N) states that differ within a lane, and which of them each is."""
    _, candidates, lanes = successors.shape
    own_places = np.arange(candidates * lanes).reshape(candidates, lanes)
    first = own_places.copy()
    for k in reversed(range(candidates - 1)):
        np.copyto(
            first[k + 1 :],
            own_places[k],
            where=(successors[:, k + 1 :] == successors[:, k, None]).all(axis=0),
        )
    is_first = first == own_places
    return np.flatnonzero(is_first), (is_first.cumsum() - 1)[first]


def _later_errors(steps: Sequence[Backups], decay: float) -> np.ndarray:
    """By how much the rest of the round corrects the value of each lane's next state.

    Traces are not cut where a lane explores (Harutyunyan et al., 2016), and V is still the policy's value.
    """
    errors = [np.zeros_like(steps[-1].own_q)]
    for now, following in zip(steps[-2::-1], steps[::-1]):
        errors.append(now.goes_on * (following.own_q + decay * errors[-1] - now.next_values))
    return np.hstack(errors[::-1])
