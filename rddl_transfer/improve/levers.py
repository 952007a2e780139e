"""What the model says of each action fluent before any learning: its scale, and what it pays at once."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np

from rddl_transfer.codegen.functions import function
from rddl_transfer.improve.task import Task
from rddl_transfer.improve.trials import Trials
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.expr import FALSE, TRUE, Expr, find, postorder
from rddl_transfer.model.terms import Terms, add, combine, split, subtract
from rddl_transfer.runtime.controller import Levers
from rddl_transfer.simulation.episodes import Moment

# Bounds further apart than this say nothing of a fluent's scale.
WIDEST_BOUNDS = 1e4
# The scales that are tried, each in so many episodes. The first is the control.
SCALES, EPISODES_PER_SCALE = np.array([0.0, *10.0 ** np.arange(-6, 9.1, 0.5)]), 16
# The search for scales stops when it has used this share of the work.
SCALE_SHARE = 0.1
# A fluent that gains nothing may cost this share of how much returns vary without it.
BEARABLE_LOSS = 0.01
# A bool starts this far on its default's side of 1/2.
BOOL_MARGIN = 0.01
# Gains are left out where writing them down would visit more nodes than this.
MOST_GAIN_NODES = 100_000


def levers_for(task: Task, trials: Trials) -> Levers:
    """The scale of an unbounded fluent is 0 until `with_scales` has found it."""
    space, fluents = trials.space, task.dynamics.action_fluents
    is_bool = np.array([fluent.type == "bool" for fluent in fluents])
    rest, widths = space.default_row.clip(space.low, space.high), space.high - space.low
    is_unbounded = widths > WIDEST_BOUNDS
    gains = _immediate_gains(task)
    return Levers(
        centres=np.where(is_bool, 0.5 + BOOL_MARGIN * (2 * rest - 1), rest),
        scales=np.where(is_unbounded, 0.0, np.maximum(widths / 2, space.is_whole)),
        unbounded=np.flatnonzero(is_unbounded),
        gains=function("gains", list(gains.values()), {"state": task.dynamics.states}, task.dynamics)
        if gains
        else None,
        urged=np.array([column for column, fluent in enumerate(fluents) if fluent in gains], int),
    )


def with_scales(levers: Levers, task: Task, trials: Trials, generator: np.random.Generator) -> Levers:
    """The groundings of one fluent share a scale. A second pass sees each beside the others' scales."""
    groups: dict[str, list[int]] = defaultdict(list)
    for column in levers.unbounded:
        name, _ = task.dynamics.action_fluents[column].payload
        groups[name].append(column)
    for is_first_pass in (True, False)[: len(groups)]:
        for columns in groups.values():
            if is_first_pass or trials.work.share < SCALE_SHARE:
                scales = levers.scales.copy()
                scale = _best_scale(levers, columns, trials, generator)
                scales[columns] = np.maximum(scale, trials.space.is_whole[columns])
                levers = replace(levers, scales=scales)
    return levers


def _best_scale(levers: Levers, columns: list[int], trials: Trials, generator: np.random.Generator) -> float:
    """The least scale at which random constant actions gain half of the most that they can.

    If none gains, it is the least at which they have half of their effect on the state, or at which
    their cost begins to hide what the other fluents do.
    """
    draws = generator.normal(size=(EPISODES_PER_SCALE, len(levers.scales)))
    wishes = np.tile(levers.centres + draws * levers.scales / 2, (len(SCALES), 1, 1))
    wishes[..., columns] = levers.centres[columns] + SCALES[:, None, None] * draws[:, columns]
    wishes = wishes.reshape(-1, len(levers.scales))
    effects = np.zeros((len(SCALES), EPISODES_PER_SCALE))

    def watch(moment: Moment) -> None:
        states = moment.states.reshape(*effects.shape, -1)
        np.fmax(effects, (abs(states - states[0]) / (abs(states[0]) + 1)).max(axis=2), out=effects)

    returns = trials.returns(
        lambda states, _: trials.space.repaired(states, wishes), 0.0, generator, *effects.shape[::-1], watch
    )
    with np.errstate(all="ignore"):
        leads = np.nan_to_num(returns - returns[0], nan=0.0, posinf=0.0)
        variation = np.subtract(*np.quantile(returns[0], [0.75, 0.25], method="nearest"))
        is_drowning = (variation > 0) & (np.median(leads, axis=1) < -BEARABLE_LOSS * variation)
    if (leads > 0).any():
        return _half_way(leads.clip(min=0).mean(axis=1))
    return min(_half_way(effects.clip(max=1).mean(axis=1)), SCALES[is_drowning].min(initial=np.inf))


def _half_way(curve: np.ndarray) -> float:
    """A fluent that changes nothing may have any scale."""
    return float(SCALES[np.argmax(curve >= curve.max() / 2)]) if curve.any() else 1.0


def _immediate_gains(task: Task) -> dict[Expr, Expr]:
    """The bools whose own effect on the expected reward depends on the state, and that effect."""
    dynamics = task.dynamics
    defaults = dict(zip(dynamics.action_fluents, dynamics.action_defaults))
    gains: dict[Expr, Terms] = defaultdict(dict)
    visited = 0
    for term, weight in split(task.reward, expected=True).items():
        read = {fluent: defaults[fluent] for fluent in find([term], Op.ACTION)}
        bools = [fluent for fluent in read if fluent.type == "bool" and not term.random]
        visited += len(bools) * len(postorder([term]))
        if visited > MOST_GAIN_NODES:
            return {}
        for fluent in bools:
            (on,), (off,) = (a.substitute([term], read | {fluent: value}) for value in (TRUE, FALSE))
            gains[fluent] = add(gains[fluent], subtract({on: weight}, {off: weight}))
    totals = {fluent: combine(gains[fluent]) for fluent in defaults if fluent in gains}
    return {fluent: total for fluent, total in totals.items() if find([total], Op.STATE)}
