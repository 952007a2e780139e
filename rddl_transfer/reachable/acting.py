"""What any policy does in the explored states, and how often an episode of it takes each pair."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from rddl_transfer.reachable.exploration import Exploration
from rddl_transfer.reachable.iteration import Choices
from rddl_transfer.reachable.steps import StepModel
from rddl_transfer.reachable.storing import Store
from rddl_transfer.runtime.action_list import ActionList
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.runtime.state_tables import StoredPolicy
from rddl_transfer.runtime.states import as_rows

# Rows of floats, and a network's layers for them, stay within some tens of MiB.
STATES_AT_ONCE = 2**14
# Past this many decisions, ties go to what the incumbent does with the whole horizon left.
MOST_PREFERENCES = 2**20


class Acting:
    """A choice is a place in `actions`, which has one of each set of actions that are alike."""

    def __init__(self, model: StepModel, space: ActionList, exploration: Exploration, store: Store) -> None:
        self._model, self._space, self._exploration, self._store = model, space, exploration, store
        self.actions, self.choice_of = np.unique(model.alike, return_inverse=True)
        self.everywhere = np.arange(len(exploration.nodes))

    def rows(self, states: np.ndarray) -> np.ndarray:
        codes = self._exploration.codes.take(states, axis=1)
        return as_rows(self._model.transitions.codes.columns(codes), len(states))

    def choices(self, policy: Policy) -> Choices:
        if not policy.reads_steps_left:
            return self._fixed(policy)
        return lambda steps_left: self._ask(policy, self.everywhere, steps_left)

    def preferences(self, incumbent: Policy | None) -> Choices:
        if incumbent is None:
            return lambda _: np.zeros(len(self.everywhere), np.int16)
        if len(self.everywhere) * self._model.objective.horizon > MOST_PREFERENCES:
            return self._fixed(incumbent)
        return self.choices(incumbent)

    def visits(self, policy: Policy | None) -> tuple[np.ndarray, np.ndarray]:
        """The pairs that an episode may take, as flat places, and the discounted count of each.

        Without a policy, every legal action is equally likely.
        """
        exploration, task = self._exploration, self._model.dynamics.task
        counts, here = np.zeros(exploration.legal.size), np.zeros(len(self.everywhere))
        here[0] = exploration.legal[:, 0].any()
        for steps_left in range(task.horizon, 0, -1):
            states = np.flatnonzero(here)
            if not len(states):
                break
            if policy is None:
                shares = exploration.legal[:, states] * np.bincount(self.choice_of)[:, None]
                choices, places = np.nonzero(shares)
                weights = shares[choices, places] * (here[states] / shares.sum(axis=0))[places]
                states = states[places]
            else:
                choices, weights = self._ask(policy, states, steps_left), here[states]
            pairs = choices.astype(np.intp) * len(here) + states
            counts[pairs] += weights
            here = task.discount * self._arrivals(pairs, weights)
        taken = np.flatnonzero(counts)
        return taken, counts[taken]

    def _arrivals(self, pairs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weight that flows from these pairs to each state of the table, and goes on from there."""
        exploration, edges = self._exploration, self._exploration.edges
        flow = np.bincount(exploration.successors.take(pairs), weights, minlength=edges.starts[-1])
        last = len(flow)
        for level, children, chances in reversed(edges.runs):
            passing, last = flow[last - children.shape[1] : last], last - children.shape[1]
            if passing.any():
                below = flow[edges.starts[level - 1] :]
                np.add.at(below, children.ravel(), (chances * passing).ravel())
        return flow[exploration.nodes] * exploration.goes_on

    def _fixed(self, policy: Policy) -> Choices:
        choices = self._ask(policy, self.everywhere, self._model.objective.horizon)
        return lambda _: choices

    def _ask(self, policy: Policy, states: np.ndarray, steps_left: int) -> np.ndarray:
        if isinstance(policy, StoredPolicy) and policy.table.index is self._store.index:
            actions = policy.table.at(self._places[states], steps_left)
        else:
            batches = np.array_split(states, 1 + len(states) // STATES_AT_ONCE)
            actions = np.hstack(
                [policy.act(self._space, self.rows(b), np.full(len(b), steps_left)) for b in batches]
            )
        return self.choice_of[actions].astype(np.int16)

    @cached_property
    def _places(self) -> np.ndarray:
        return np.argsort(self._store.order)
