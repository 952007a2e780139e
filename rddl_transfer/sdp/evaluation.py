"""Symbolic evaluation of a policy on subtasks over the same fluents, which share their transitions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.tables import Table
from rddl_transfer.sdp.bellman import Bellman
from rddl_transfer.sdp.budget import Meter
from rddl_transfer.sdp.cell_model import FEW_TRANSITIONS, SAMPLED_CELLS, CellModel, regression_depth, sample
from rddl_transfer.sdp.iteration import Backup, Iterated, expected_backups, iterate
from rddl_transfer.sdp.partition import blocks
from rddl_transfer.sdp.regression import MOST_TRANSITIONS, join, too_many_transitions
from rddl_transfer.sdp.subtasks import Subtask
from rddl_transfer.sdp.tabulation import Tabulation, look_ahead, reserve_table
from rddl_transfer.xadd.cases import Cases


@dataclass(eq=False)
class Evaluation:
    """The work on one subtask. It ends with a `table`, or with the `reason` why there is none."""

    subtask: Subtask
    meter: Meter
    table: Table | None = None
    reason: str = ""
    cells: int = 0
    backups: int = 0
    rounds: bool = False

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except NotSymbolic as error:
            self.reason = error.cause


@np.errstate(all="ignore")
def evaluate(jobs: Sequence[Evaluation], objective: Objective, backups: int | None) -> None:
    """The subtasks differ only in their rewards. Each gets what it would get alone."""
    alike: dict[Hashable, dict[Evaluation, CellModel]] = defaultdict(dict)
    for job in jobs:
        with job.attempt():
            model = _model(job, objective, backups)
            alike[model.signature][job] = model
    for models in alike.values():
        try:
            _evaluate_alike(models, backups)
        except NotSymbolic as error:
            for job in models:
                job.reason = job.reason or error.cause


def _model(job: Evaluation, objective: Objective, backups: int | None) -> CellModel:
    depth = regression_depth(objective, backups)
    model = CellModel(job.subtask, objective, job.meter, depth, False, {})
    if not model.rounding.allows_exact_cuts:
        model = CellModel(job.subtask, objective, job.meter, depth, True, {})
    job.meter.check("table values", model.table_values)
    _check_policy_transitions(model, backups)
    reserve_table(model)
    return model


def _evaluate_alike(models: dict[Evaluation, CellModel], backups: int | None) -> None:
    shared = next(iter(models.values()))
    values = _policy_values(models, shared, backups)
    if not values:
        return
    ahead = dict(zip(values, look_ahead(shared, [value.layers for value in values.values()])))
    for job, value in values.items():
        model = models[job]
        with job.attempt():
            # Finding the transitions measured how near to the shared grid's cuts their images lie.
            model.rounding.check_separation(model.partition, shared.grid)
            tabulation = Tabulation(model, value, ahead.pop(job))
            shared.check_decisions()
            if not backups:
                tabulation.check_worth()
            job.meter.spend("table values", model.table_values)
            job.table, job.cells = tabulation.table(), model.grid.size
            job.backups, job.rounds = value.backups, model.rounding.widens_cuts


def _policy_values(
    models: dict[Evaluation, CellModel], shared: CellModel, backups: int | None
) -> dict[Evaluation, Iterated]:
    by_action, fan = _live_cells_by_action(shared, shared.valid), shared.fans[0]
    cells = np.concatenate([shared.valid[:0], *by_action.values()])
    actions = np.repeat(np.array(list(by_action), int), [len(own) for own in by_action.values()])
    parts = (
        part for action, own in by_action.items() for part in shared.regression.transitions(action, own, fan)
    )
    multiplications = len(cells) * fan * len(models) * expected_backups(shared.objective, backups)
    bellman = Bellman(join(parts, shared.sloped), shared, multiplications)
    can_end, values = bellman.can_leave(cells), {}

    def backup_for(model: CellModel) -> Backup:
        reward = model.rewards.expected.map(lambda array: array[actions, cells])
        return Backup(lambda value: bellman.expect(value).plus(reward), cells, can_end, bellman.work)

    for job, model in models.items():
        with job.attempt():
            values[job] = iterate(backup_for(model), model, backups)
    return values


def _check_policy_transitions(model: CellModel, backups: int | None) -> None:
    """Refuse, from a sample of the cells, a backup that will not fit."""
    if model.fans[0] * len(model.valid) <= FEW_TRANSITIONS:
        return
    cells = sample(model.valid, SAMPLED_CELLS)
    by_action = _live_cells_by_action(model, cells)
    found = sum(model.regression.factors(action, own).counts().sum() for action, own in by_action.items())
    transitions = found * len(model.valid) / len(cells)
    if transitions > MOST_TRANSITIONS:
        raise too_many_transitions()
    model.meter.check("multiplications", transitions * expected_backups(model.objective, backups))
    model.meter.check("transitions", transitions)


def _live_cells_by_action(model: CellModel, cells: np.ndarray) -> dict[int, np.ndarray]:
    live = model.cells_where(model.subtask.continues, cells)
    chosen = np.concatenate([live[:0], *(_chosen(model.subtask, model.cases(b)) for b in blocks(live))])
    return {action: live[chosen == action] for action in np.unique(chosen).tolist()}


def _chosen(subtask: Subtask, cases: Cases) -> np.ndarray:
    """The index of the policy's action in each cell, found by walking the sorted actions as a trie."""
    actions = subtask.choices.rows
    prefix, known = np.zeros(len(cases.cells), np.int64), np.zeros(len(actions), np.int64)
    for root, column in zip(subtask.policy, actions.T):
        low, width = column.min(), int(np.ptp(column)) + 1
        distinct, known = np.unique(known * width + (column - low).astype(int), return_inverse=True)
        digit = np.clip(cases.plain(root, "the policy's action") - low, 0, width - 1).astype(int)
        step = np.zeros((len(actions) + 1) * width, np.int64)
        step[distinct] = np.arange(len(distinct))
        prefix = step[prefix * width + digit]
    return prefix
