"""The best policy on cells, with proven bounds on both sides, or a ceiling from the terms' own optima."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.terms import Terms
from rddl_transfer.runtime.cell_policy import CellChoice, CellPolicy
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.tables import Table
from rddl_transfer.sdp.bellman import OVERHEAD_OF_A_BACKUP
from rddl_transfer.sdp.budget import Budget, Meter
from rddl_transfer.sdp.cell_model import layer_count
from rddl_transfer.sdp.iteration import expected_backups
from rddl_transfer.sdp.maximisation import maximise_subtask
from rddl_transfer.sdp.separation import Separation
from rddl_transfer.sdp.subtasks import Subtask
from rddl_transfer.xadd.grid import check_size
from rddl_transfer.xadd.table import merge

# A ceiling is a by-product, and is loose where it is dear, so it gets a second or so.
SHARE_FOR_A_CEILING = 1 / 32


class Optimum(NamedTuple):
    """At every valid state, sum(lower) <= the policy's Q <= Q* <= sum(upper), all within `slack`."""

    policy: CellPolicy
    lower: list[Table]
    upper: list[Table]
    slack: float
    cells: int


def maximise(dynamics: Dynamics, terms: Terms, objective: Objective, budget: Budget) -> Optimum:
    """Raises NotSymbolic if the task does not fit."""
    subtasks, meter = Separation(dynamics).independent(terms), Meter(budget.effort)
    _check_sizes(subtasks, objective, meter)
    place = {fluent: index for index, fluent in enumerate(dynamics.action_fluents)}
    choices, lower, upper, cells = [], [], [], 0
    for subtask in subtasks:
        best = maximise_subtask(subtask, objective, meter, budget.backups)
        if not budget.backups:
            best.tabulation.check_worth()
        if best.needs_repair and (len(subtasks) > 1 or dynamics.joint_actions is None):
            raise NotSymbolic("rounding decides whether its best action is legal")
        if subtask.choices.fluents:
            places = tuple(place[fluent] for fluent in subtask.choices.fluents)
            choices.append(CellChoice(best.cells, places, subtask.choices.rows, best.chosen))
        lower.append(best.tabulation.table())
        upper.append(best.tabulation.table(is_upper=True))
        cells += best.model.grid.size
    lower, upper = merge(lower), merge(upper)
    slack = sum((table.slack for table in lower), 0.0) + sum(2 * table.unit for table in upper)
    return Optimum(CellPolicy(tuple(choices)), lower, upper, slack, cells)


def ceiling(dynamics: Dynamics, terms: Terms, objective: Objective, budget: Budget) -> list[Table] | None:
    """Tables whose sum is never below Q*, or None if some term does not fit."""
    meter, tables = Meter(budget.effort * SHARE_FOR_A_CEILING), []
    try:
        relaxed = Separation(dynamics).relaxed(terms)
        _check_sizes([subtask for subtask, _ in relaxed], objective, meter)
        for subtask, may_stop in relaxed:
            best = maximise_subtask(subtask, objective, meter, budget.backups, may_stop=may_stop)
            tables.append(best.tabulation.table(is_upper=True))
    except NotSymbolic:
        return None
    return merge(tables)


def _check_sizes(subtasks: Sequence[Subtask], objective: Objective, meter: Meter) -> None:
    """One subtask that is too large spoils the whole, so look at all before solving any."""
    values = sum(check_size([axis.size for axis in s.finite_axes]) * len(s.choices.rows) for s in subtasks)
    meter.check("table values", values * layer_count(objective))
    meter.check("multiplications", len(subtasks) * OVERHEAD_OF_A_BACKUP * expected_backups(objective, None))
