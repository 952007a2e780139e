"""Where a solved policy differs from the one that it was given, along the episodes of both."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rddl_transfer.language.task import written
from rddl_transfer.runtime.states import as_rows
from rddl_transfer.simulation.episodes import Actor, noise_from, play
from rddl_transfer.simulation.protocols import Simulator, TaskModule
from rddl_transfer.views.phrases import Rows

# Each policy plays at most so many episodes, of at most so many steps, with about so many numbers in all.
EPISODES, FEWEST_EPISODES, LONGEST_EPISODE, NUMBERS = 200, 4, 500, 2**20
ROWS_SHOWN, FLUENTS_SHOWN = 12, 8


class Differences(NamedTuple):
    # The share of the new policy's steps in which the old one would act otherwise.
    share: float
    episodes: int
    states: Rows
    actions: Rows


def differences(simulator: Simulator, old: Actor, new: Actor) -> Differences:
    steps = min(simulator.HORIZON, LONGEST_EPISODE)
    affordable = NUMBERS // (steps * (len(simulator.STATE_FLUENTS) + len(simulator.ACTION_FLUENTS)))
    count = min(max(affordable, FEWEST_EPISODES), EPISODES) if simulator.NOISE else 1
    visits = [_visits(simulator, actor, count, steps) for actor in (old, new)]
    states, steps_left = (np.concatenate(column) for column in zip(*visits))
    is_new = np.arange(len(states)) >= len(visits[0][0])
    actions = old(states, steps_left), new(states, steps_left)
    before, after = (action_values(simulator, taken) for taken in actions)
    differs = (before != after).any(axis=1)
    groups = defaultdict(list)
    for row in np.flatnonzero(differs):
        groups[states[row].tobytes()].append(row)
    # Where states seldom repeat, the earliest come first.
    ranked = sorted(groups.values(), key=lambda rows: (-len(rows), -steps_left[rows[0]]))
    table = [["state", "steps left", "source policy", "new policy", "visits: source", "visits: new"]]
    for rows in ranked[:ROWS_SHOWN]:
        fewest, most = steps_left[rows].min(), steps_left[rows].max()
        table.append(
            [
                _state_text(simulator, states[rows[0]]),
                f"{most}" if fewest == most else f"{most}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{fewest}",
                *(_usual_action(simulator, taken[rows]) for taken in actions),
                *(f"{np.count_nonzero(is_new[rows] == side) / count:.2g}" for side in (False, True)),
            ]
        )
    by_fluent = _fluent_rows(simulator, before[is_new], after[is_new])
    return Differences(float(differs[is_new].mean()), count, table, by_fluent)


def action_values(task: TaskModule, actions: np.ndarray) -> np.ndarray:
    """An (N, K) array of each action fluent's value, whether or not the actions are listed."""
    return as_rows(task.ACTION_SPACE.columns(actions), len(actions))


def action_text(task: TaskModule, action: Any) -> str:
    values = {
        name: task.ENUM_VALUES[name][int(value)] if name in task.ENUM_VALUES else value
        for name, value in task.ACTION_SPACE.as_dict(action).items()
    }
    return _listing(values) or "no-op"


def fluent_text(ground_name: str) -> str:
    """pyRDDLGym's `on___a__b` as RDDL's `on(a, b)`."""
    name, _, objects = ground_name.partition("___")
    return written(name, tuple(objects.split("__")) if objects else ())


def _visits(simulator: Simulator, actor: Actor, count: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    noise = noise_from(np.random.default_rng(0), simulator, count)
    with np.errstate(all="ignore"):
        moments = list(play(simulator, simulator.reset(count), actor, noise, steps))
    states = np.concatenate([moment.states[moment.alive] for moment in moments])
    steps_left = np.concatenate([moment.steps_left[moment.alive] for moment in moments])
    is_finite = np.isfinite(states).all(axis=1)
    return states[is_finite], steps_left[is_finite]


def _state_text(simulator: Simulator, state: np.ndarray) -> str:
    values, start = simulator.decode(state), simulator.decode(np.array(simulator.START))
    if len(values) <= FLUENTS_SHOWN:
        return _listing(values)
    exceptions = {
        "the start": {name: value for name, value in values.items() if value != start[name]},
        "all false or 0": {name: value for name, value in values.items() if value},
    }
    rule, others = min(exceptions.items(), key=lambda item: len(item[1]))
    return f"{rule}, but {_listing(others)}" if others else rule


def _usual_action(task: TaskModule, actions: np.ndarray) -> str:
    """In one state a policy may act by the steps that are left."""
    distinct, counts = np.unique(actions, axis=0, return_counts=True)
    text = action_text(task, distinct[counts.argmax()])
    return text if len(distinct) == 1 else f"most often {text}"


def _listing(values: Mapping[str, Any]) -> str:
    def shown(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return name if value else f"~{name}"
        return f"{name} = @{value}" if isinstance(value, str) else f"{name} = {value:.5g}"

    texts = [shown(fluent_text(name), value) for name, value in values.items()]
    more = f", and {len(texts) - FLUENTS_SHOWN} more" if len(texts) > FLUENTS_SHOWN else ""
    return ", ".join(texts[:FLUENTS_SHOWN]) + more


def _fluent_rows(task: TaskModule, before: np.ndarray, after: np.ndarray) -> Rows:
    shares = (before != after).mean(axis=0)
    table = [["action fluent", "differs in", "source policy's mean", "new policy's mean"]]
    for column in np.argsort(-shares, kind="stable")[: min(ROWS_SHOWN, np.count_nonzero(shares))]:
        name = task.ACTION_FLUENTS[column]
        means = [
            "" if name in task.ENUM_VALUES else f"{one[:, column].mean():.3g}" for one in (before, after)
        ]
        table.append([fluent_text(name), f"{shares[column]:.1%} of steps", *means])
    return table
