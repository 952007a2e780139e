"""Breadth-first search from the start, into a graph that every reward and every policy can share."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.overflow import modest_test
from rddl_transfer.reachable.budget import PAIR_SIZE, Budget
from rddl_transfer.reachable.forecast import least_size, unseen_states
from rddl_transfer.reachable.steps import StepModel
from rddl_transfer.runtime.action_list import ActionList
from rddl_transfer.runtime.chance_graph import ChanceGraph, Edges, Successors
from rddl_transfer.runtime.lookahead import PAIRS_AT_ONCE
from rddl_transfer.runtime.states import as_rows

# All valid states are explored where they make no more state-action pairs than this.
MOST_PAIRS_OF_ALL_STATES = 2**17
# A search that has used this share of its budget is worth the tenth of a second that a forecast takes.
FORECAST_SHARE = 1 / 80
# The forecast is made again, from further out, each time the search has grown by this factor.
FORECAST_GROWTH = 4
# Walks favour some states, and a sample lacks some edges. Both forecasts fall short by about this or more.
FORECAST_SHORTFALL = 2


@dataclass(frozen=True, eq=False)
class Exploration:
    """The table holds the states whose successors are known, the start first. Alike actions count once."""

    edges: Edges
    # For each state of the table: its code, and its node.
    codes: np.ndarray
    nodes: np.ndarray
    # (actions, states): whether the pair is legal, and the node of its successors.
    legal: np.ndarray
    successors: np.ndarray
    # The states of the table from which an episode goes on, and the nodes that would but are not in it.
    goes_on: np.ndarray
    frontier: np.ndarray
    # How many of its states come within the needed depth, and in how many steps the start can first leave it.
    needed: int
    depth: float
    covers_all: bool


def search(model: StepModel, space: ActionList, budget: Budget, needed_depth: float) -> Exploration:
    """Raises NotSymbolic if the states up to `needed_depth` do not fit. It goes on while that is cheap."""
    searcher = _Search(model, space, budget)
    depth, layer = 0, searcher.added(np.array([model.dynamics.start]))
    while len(layer) and depth < needed_depth:
        depth, layer = depth + 1, searcher.expand(layer, needed_depth - depth)
    budget.keep_only_spare()
    needed, covers_all = searcher.count, False
    with suppress(NotSymbolic):
        while len(layer):
            depth, layer = depth + 1, searcher.expand(layer)
        # Q is also asked for in terminal states, where it is the value of one more step.
        everything = _all_states(model, len(searcher.actions))
        searcher.added(everything)
        further = searcher.unexpanded_valid()
        while len(further):
            further = searcher.expand(further)
        covers_all = len(everything) > 0
    return searcher.result(needed, depth if len(layer) else math.inf, covers_all)


def _all_states(model: StepModel, action_count: int) -> np.ndarray:
    """Every state within the ranges of its fluents, or none if those are many."""
    fluents = model.dynamics.states
    ranges = [model.dynamics.range_of(fluent) for fluent in fluents]
    count = math.prod(float(high) - float(low) + 1 for low, high in ranges)
    if any(fluent.type == "real" for fluent in fluents) or count * action_count > MOST_PAIRS_OF_ALL_STATES:
        return np.zeros((0, len(fluents)))
    columns, rest = [], np.arange(int(count))
    for low, high in ranges:
        rest, digits = np.divmod(rest, int(high - low + 1))
        columns.append(digits + float(low))
    return np.column_stack(columns)


class _Search:
    def __init__(self, model: StepModel, space: ActionList, budget: Budget) -> None:
        self._model, self._space, self._budget = model, space, budget
        self._transitions, self._overflow = model.transitions, modest_test(model.dynamics)
        self._graph = ChanceGraph(model.transitions, budget.spend)
        self.actions = np.unique(model.alike)
        self._action_columns = space.columns(self.actions[:, None])
        self._batch_size = max(1, PAIRS_AT_ONCE // len(self.actions))
        self._forecast_at = FORECAST_SHARE * budget.limit
        self.count = 0
        # For each batch of expanded states: their nodes, and for their pairs legality, level and number.
        self._batches: list[tuple[np.ndarray, ...]] = []

    def added(self, states: np.ndarray) -> np.ndarray:
        return self._graph.states.add(self._transitions.codes.from_rows(states)[0])

    def unexpanded_valid(self) -> np.ndarray:
        is_open = self._transitions.terminal_and_valid(self._graph.states.keys)[1].copy()
        is_open[np.hstack([nodes for nodes, *_ in self._batches])] = False
        return np.flatnonzero(is_open)

    def expand(self, layer: np.ndarray, needed_steps: float = 0) -> np.ndarray:
        """The new states that these lead to, and from which an episode goes on.

        It gives up as soon as it seems that the states within `needed_steps` of these will not fit.
        """
        self._budget.deepen()
        states, following = self._graph.states, []
        waiting, size = len(layer), self._batch_size
        for first in range(0, len(layer), size):
            self._budget.check(self._size(waiting), self.count + waiting)
            known, batch = states.count, layer[first : first + size]
            self._expand_batch(batch, needed_steps)
            terminates, is_valid = self._transitions.terminal_and_valid(states.keys[:, known:])
            following.append(known + np.flatnonzero(is_valid & ~terminates))
            waiting -= len(batch)
            if needed_steps > 1:
                waiting += len(following[-1])
        return np.hstack(following)

    def result(self, needed: int, depth: float, covers_all: bool) -> Exploration:
        edges, codes = self._graph.edges(), self._graph.states.keys
        nodes, legal, levels, numbers = (np.hstack(arrays) for arrays in zip(*self._batches))
        terminates, is_valid = self._transitions.terminal_and_valid(codes)
        goes_on = is_valid & ~terminates
        is_frontier = goes_on.copy()
        is_frontier[nodes] = False
        numbers += edges.starts.astype(np.int32)[levels]
        return Exploration(
            edges,
            self._graph.states.keys_of(nodes),
            nodes,
            legal,
            numbers,
            goes_on[nodes] & legal.any(axis=0),
            np.flatnonzero(is_frontier),
            needed,
            depth,
            covers_all,
        )

    def _size(self, states: float) -> float:
        return states * len(self.actions) * PAIR_SIZE

    def _expand_batch(self, nodes: np.ndarray, needed_steps: float) -> None:
        self._budget.spend(int(self._size(len(nodes))))
        legal, successors = self._successors(self._graph.states.keys_of(nodes))
        if needed_steps > 1:
            self._check_ahead(successors, needed_steps - 1)
        levels, numbers = np.zeros(legal.shape, np.int16), np.zeros(legal.shape, np.int32)
        levels[legal], numbers[legal] = successors.levels, self._graph.add(successors)
        self._batches.append((nodes, legal, levels, numbers))
        self.count += len(nodes)

    def _successors(self, codes: np.ndarray) -> tuple[np.ndarray, Successors]:
        state = self._transitions.codes.columns(codes)
        if self._overflow.allows_any_in(dict(zip(self._model.dynamics.states, state))):
            raise NotSymbolic("an int may pass 2^53 in a state that the start can reach")
        legal = np.ones((len(self.actions), codes.shape[1]), bool)
        if self._space.has_conditions:
            legal = self._space.legal(as_rows(state, codes.shape[1])).T[self.actions]
        return legal, self._graph.successors(state, self._action_columns, legal)

    def _check_ahead(self, successors: Successors, steps: float) -> None:
        budget = self._budget
        edges, states = least_size(self._graph, successors)
        budget.check(edges - budget.spent, states)
        known = self._graph.states
        size = max(edges, budget.spent, self._size(known.count))
        if size > self._forecast_at:
            self._forecast_at = FORECAST_GROWTH * size
            unseen, sample = unseen_states(self._model, self._space, known.keys, steps)
            states = known.count + FORECAST_SHORTFALL * unseen
            budget.check(self._size(states - self.count), states)
            edges, states = least_size(self._graph, self._successors(sample[:, : self._batch_size])[1])
            budget.check(FORECAST_SHORTFALL * edges - budget.spent, states)
