"""What a bound says of the policies behind it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from rddl_transfer.audit.walks import Pairs
from rddl_transfer.simulation.episodes import Actor
from rddl_transfer.simulation.protocols import Bound

# Generated files give the lowest float32, or a sum with it, where they know nothing.
NOTHING_KNOWN = -1e37
# With more, reading every action's value costs more than the rollouts that test one.
MOST_ACTIONS_READ = 64


def policies_of(bound: Bound) -> list[Actor]:
    """The bound is the greatest of these policies' values. With several, `source_action` may reach less."""
    count = len(bound.parts())
    return [bound.source_action] if count == 1 else [partial(bound.given_action, i) for i in range(count)]


def gets_floor(bound: Bound, states: np.ndarray) -> np.ndarray:
    """A mask of the states where a proven bound may lie more than SLACK below the truth."""
    is_floored = np.zeros(len(states), bool)
    for parts in bound.parts():
        for part in parts:
            is_floored |= part.in_fringe(states)
    return is_floored


def value_ceiling(bound: Bound, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
    """If the bound is proven rightly, none of its policies is worth more in these states. It may be inf."""
    values = [bound.lower_bound(states, act(states, steps_left), steps_left) for act in policies_of(bound)]
    best = np.max(values, axis=0)
    is_unknown = gets_floor(bound, states) | ((best < NOTHING_KNOWN) & np.isfinite(best))
    return np.where(is_unknown, np.inf, best + bound.SLACK)


def values_at(bound: Bound, function: Callable[..., np.ndarray], pairs: Pairs) -> np.ndarray:
    """`lower_bound` or `upper_bound`. A cheap one is read as learners read it, for all actions at once."""
    clock = {"steps_left": pairs.steps_left} if bound.OBJECTIVE.is_episode else {}
    if bound.MOST_ROLLOUT_STEPS or bound.ACTIONS is None or len(bound.ACTIONS) > MOST_ACTIONS_READ:
        return np.asarray(function(pairs.states, pairs.actions, **clock), float)
    return np.asarray(function(pairs.states, **clock), float)[np.arange(pairs.size), pairs.actions]
