"""From a closed-loop subtask's table of V to a part that gives Q for any action."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rddl_transfer.codegen.functions import function
from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.distributions import distribution_of
from rddl_transfer.model.expr import constant, node
from rddl_transfer.model.tails import Tail
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.one_step import OneStep
from rddl_transfer.runtime.tables import Table
from rddl_transfer.sdp.outcomes import Draws
from rddl_transfer.sdp.rounding import BACKUP_ERROR
from rddl_transfer.sdp.subtasks import Subtask
from rddl_transfer.sdp.tabulation import LARGEST_VALUE


def one_step(subtask: Subtask, table: Table, objective: Objective) -> OneStep:
    dynamics = subtask.dynamics
    next_state = {fluent: dynamics.next_state[fluent] for fluent in subtask.states}
    terms = [a.apply(Op.MUL, constant(float(weight)), term) for term, weight in subtask.terms.items()]
    ranges = [dynamics.range_of(root) for root in [*terms, *map(a.number, next_state.values())]]
    if any(bounds.undefined for bounds in ranges):
        raise NotSymbolic("some action may make its reward or its next state undefined")
    tail = Tail(
        dynamics, next_state.values(), [(term, float(w)) for term, w in subtask.terms.items()], objective
    )
    outcomes = Draws(tail.values).outcomes(*next_state.values(), *terms)
    stand_ins = {
        draw: node(Op.STATE, (), draw.type, ("drawn", (i,))) for i, draw in enumerate(outcomes.draws)
    }
    (goes_on,) = a.substitute([a.and_([subtask.valid, subtask.continues])], next_state)
    parameters = [parameter for draw in outcomes.draws for parameter in draw.args]
    roots = a.substitute([goes_on, *next_state.values(), *terms, *parameters], stand_ins)
    leaves = {"state": dynamics.states, "action": dynamics.action_fluents, "drawn": list(stand_ins.values())}
    relative_error = BACKUP_ERROR + tail.relative_error
    # Where an action has no bound, its reward is off by the same tiny share, but no number covers that.
    sizes = [max(map(abs, bounds)) for bounds in ranges[: len(terms)]]
    size = table.largest + sum(size for size in sizes if size < LARGEST_VALUE)
    return OneStep(
        step=function("one_step", roots, leaves, dynamics),
        fluents=tuple(subtask.places.values()),
        term_count=len(terms),
        draws=tuple((distribution_of(d).name, len(d.args), v.ravel()) for d, v in outcomes.drawn().items()),
        following=_over_own_fluents(table, list(subtask.places.values())),
        objective=objective,
        relative_error=relative_error,
        charge=tail.charge,
        slack=float(table.slack + 2 * (relative_error * size + tail.charge)),
        largest=table.largest,
    )


def _over_own_fluents(table: Table, columns: list[int]) -> Table:
    place = {column: index for index, column in enumerate(columns)}
    axes = tuple(
        axis._replace(form=tuple((place[column], weight) for column, weight in axis.form))
        for axis in table.cells.axes
    )
    slopes = {place[column]: slope for column, slope in table.slopes.items()}
    return replace(table, cells=replace(table.cells, axes=axes), columns=np.zeros(1, int), slopes=slopes)
