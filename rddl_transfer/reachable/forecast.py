"""Early signs that a search will not fit, so that a learner gets the time. They never affect a value."""

from __future__ import annotations

import numpy as np

from rddl_transfer.codegen.functions import step_function
from rddl_transfer.reachable.steps import StepModel
from rddl_transfer.runtime.action_list import ActionList
from rddl_transfer.runtime.chance_graph import ChanceGraph, Successors
from rddl_transfer.runtime.numbering import Numbering
from rddl_transfer.runtime.states import as_rows

# Two samples of this many walkers overlap in a few dozen states where there are ten million.
MOST_WALKERS = 2048
# Wide states cost more to walk with, and the budget holds fewer of them.
MOST_WALKING_WORDS = 2**15
LONGEST_WALK = 40


def least_size(graph: ChanceGraph, successors: Successors) -> tuple[float, float]:
    """The fewest edges and states with these pairs. A list has a node for each way that leads down to it."""
    lists = np.flatnonzero(np.bincount(successors.lists.astype(np.intp)))
    ways, most_edges = np.ones(len(lists)), np.zeros(graph.lists.count)
    while (is_open := lists > 0).any():
        lists, ways = lists[is_open].astype(np.intp), ways[is_open]
        first, rests = graph.first_and_rest(lists)
        ways *= graph.widths[first]
        np.maximum.at(most_edges, lists, ways)
        lists = rests
    return float(most_edges.sum()), float(most_edges.max())


def unseen_states(
    model: StepModel, space: ActionList, known: np.ndarray, steps: float
) -> tuple[float, np.ndarray]:
    """How many lie up to `steps` beyond the `known` codes, by capture and recapture; and a sample of all."""
    generator, known_count = np.random.default_rng(0), known.shape[1]
    first, second = (_sample(model, space, known, steps, generator) for _ in range(2))
    marked, caught, before = first.count - known_count, second.count - known_count, first.count
    recaught = np.count_nonzero(first.add(second.keys[:, known_count:]) < before)
    return (marked + 1) * (caught + 1) / (recaught + 1), first.keys_of(generator.permutation(first.count))


def _sample(
    model: StepModel, space: ActionList, known: np.ndarray, steps: float, generator: np.random.Generator
) -> Numbering:
    """Random walks that keep to states which they have not seen yet."""
    codes, step, actions = model.transitions.codes, step_function(model.dynamics, []), np.unique(model.alike)
    seen = Numbering(len(known))
    seen.add(known)
    newest, walkers = 0, max(1, min(MOST_WALKERS, MOST_WALKING_WORDS // codes.word_count))
    for _ in range(int(min(steps, LONGEST_WALK))):
        state = codes.columns(seen.keys_of(generator.integers(newest, seen.count, walkers)))
        chosen = generator.choice(actions, walkers)
        if space.has_conditions:
            chosen = space.random(as_rows(state, walkers), generator)
        *following, ends = step(state, space.columns(chosen), generator.random((step.noise, walkers)))
        before, reached = seen.count, codes.from_columns(range(len(state)), following, (walkers,))
        seen.add(reached[:, ~np.broadcast_to(ends, walkers)])
        newest = before if seen.count > before else 0
    return seen
