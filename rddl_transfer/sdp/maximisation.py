"""Value iteration on one subtask's cells. The lower side follows a policy, the upper the best action."""

from __future__ import annotations

import math
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.runtime.cells import CellIndex
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.sdp.bellman import Bellman
from rddl_transfer.sdp.budget import Meter
from rddl_transfer.sdp.cell_model import CellModel, regression_depth
from rddl_transfer.sdp.enclosures import Enclosure, extremes
from rddl_transfer.sdp.iteration import Backup, expected_backups, iterate
from rddl_transfer.sdp.partition import Cuts, blocks
from rddl_transfer.sdp.policy_cells import PolicyCells
from rddl_transfer.sdp.regression import MOST_TRANSITIONS, join, too_many_transitions
from rddl_transfer.sdp.rounding import steps_until
from rddl_transfer.sdp.subtasks import Subtask
from rddl_transfer.sdp.tabulation import Tabulation, look_ahead, reserve_table
from rddl_transfer.xadd.axes import is_bounded

# On boxes the greedy policy may flip for ever, so it is fixed once later rewards weigh this little.
SETTLED_WEIGHT = 1e-4
# Exact cuts need a regression that closes, so it is given this many backups to do so.
CLOSING_DEPTH = 256
# Where the best action changes inside cells, they are split until there are about this many table values.
REFINED_VALUES = 2**19
MOST_SPLITS = 1024


class Maximum(NamedTuple):
    model: CellModel
    tabulation: Tabulation
    # The policy: for each layer and each row of `cells`, an index into the subtask's choices.
    cells: CellIndex
    chosen: np.ndarray
    # Whether rounding can make a chosen action illegal. The lower side then allows for any legal one.
    needs_repair: bool


def maximise_subtask(
    subtask: Subtask, objective: Objective, meter: Meter, backups: int | None, *, may_stop: bool = False
) -> Maximum:
    """With `may_stop` the agent can also end the episode after any step. Then use only the upper side."""
    with np.errstate(all="ignore"):
        best = _solve(_model(subtask, objective, meter, backups, {}), backups, may_stop)
        if not best.tabulation.is_tight and (seeds := _finer_cuts(best.model)):
            with suppress(NotSymbolic):
                finer = _solve(_model(subtask, objective, meter, backups, seeds), backups, may_stop)
                best = min(best, finer, key=lambda maximum: maximum.tabulation.usual_gap)
    meter.spend("table values", best.model.table_values)
    return best


def _model(
    subtask: Subtask, objective: Objective, meter: Meter, backups: int | None, seeds: Cuts
) -> CellModel:
    """The policy decides on every cut. Near a preimage that is no cut, only widened cuts cover that."""
    depth = regression_depth(objective, backups)
    model = CellModel(subtask, objective, meter, depth, False, seeds)
    may_close = all(is_bounded(subtask.dynamics.ranges[fluent]) for fluent in subtask.continuous)
    if model.rounding.allows_exact_cuts and may_close and model.rounding.clear_steps < CLOSING_DEPTH:
        with suppress(NotSymbolic):
            model = CellModel(subtask, objective, meter, CLOSING_DEPTH, False, seeds)
    if model.rounding.allows_exact_cuts and model.rounding.clear_steps == math.inf:
        return model
    return CellModel(subtask, objective, meter, depth, True, seeds)


def _finer_cuts(model: CellModel) -> Cuts:
    """Evenly spaced cuts, a power of two apart, on each bounded real in which the value has a slope."""
    ranges = model.subtask.dynamics.ranges
    reals = [fluent for fluent in model.sloped if fluent.type == "real" and is_bounded(ranges[fluent])]
    if not reals or model.partition.is_cut_short:
        return {}
    growth = (REFINED_VALUES / model.table_values) ** (1 / len(reals))
    seeds: Cuts = {}
    for fluent in reals:
        low, high = map(float, ranges[fluent])
        count = min(MOST_SPLITS, growth * len(model.grid.cut_axes[((fluent, 1),)].cuts))
        if growth >= 2 and low < high:
            spacing = Fraction(2) ** int(np.ceil(np.log2((high - low) / count)))
            multiples = range(int(Fraction(low) // spacing), int(Fraction(high) // spacing) + 1)
            seeds[((fluent, 1),)] = {multiple * spacing for multiple in multiples}
    return seeds


def _solve(model: CellModel, backups: int | None, may_stop: bool) -> Maximum:
    model.meter.check("table values", model.table_values)
    transitions = len(model.valid) * model.action_count * model.fans[0]
    if transitions > MOST_TRANSITIONS:
        raise too_many_transitions()
    model.meter.check("multiplications", transitions * expected_backups(model.objective, backups))
    reserve_table(model)
    greedy = _Greedy(model, transitions * expected_backups(model.objective, backups), may_stop)
    value = iterate(greedy.backup, model, backups)
    if model.objective.is_episode:
        # The layers hold the value after a step, so the first step of a whole episode is still to be chosen.
        greedy.apply(value.layers[-1])
    chosen, needs_repair, cells = np.array(greedy.chosen), greedy.needs_repair, greedy.policy_cells.index
    del greedy
    (ahead,) = look_ahead(model, [value.layers])
    return Maximum(model, Tabulation(model, value, ahead), cells, chosen, needs_repair)


class _Greedy:
    """The backup that chooses. It keeps its choices: one for each step of an episode, or else the latest."""

    def __init__(self, model: CellModel, multiplications: float, may_stop: bool) -> None:
        self._objective, self._may_stop = model.objective, may_stop
        cells = model.cells_where(model.subtask.continues, model.valid)
        legal = _legal(model, cells)
        cells, legal = cells[legal.any(axis=0)], legal[:, legal.any(axis=0)]
        self._shape = legal.shape
        self._legal = np.vstack([legal, np.ones(len(cells), bool)]) if may_stop else legal
        actions, regression = range(model.action_count), model.regression
        parts = (part for action in actions for part in regression.transitions(action, cells, model.fans[0]))
        self._bellman = Bellman(join(parts, model.sloped), model, multiplications)
        self._reward = model.rewards.expected.map(lambda array: array[:, cells].ravel())
        self._ends = model.grid.ends(model.sloped, cells)
        self._centres = {fluent: _centres(*ends) for fluent, ends in self._ends.items()}
        self._backups_to_settle = steps_until(model.objective, SETTLED_WEIGHT)
        self._cells = cells
        self.policy_cells = PolicyCells(model, cells)
        self.chosen: list[np.ndarray] = []
        self.needs_repair = False

    @property
    def backup(self) -> Backup:
        can_end = self._may_stop or self._bellman.can_leave(self._cells)
        return Backup(self.apply, self._cells, can_end, 2 * self._bellman.work)

    def apply(self, value: Enclosure) -> Enclosure:
        q = self._bellman.expect(value).plus(self._reward).map(self._by_action)
        legal, every = self._legal, np.arange(len(self._cells))
        taken = self._choose(q)[self.policy_cells.rows]
        slopes = {fluent: slope[taken[0], every] for fluent, slope in q.slopes.items()}
        # Any slopes are sound, because what they miss is charged to the intercept at its worst.
        below, above = extremes(self._ends, {fluent: q.slopes[fluent] - slopes[fluent] for fluent in slopes})
        lows = q.lower + below
        lower = lows[taken, every].min(axis=0)
        is_repaired = ~legal[taken, every].all(axis=0)
        if is_repaired.any():
            self.needs_repair = True
            lower = np.where(is_repaired, np.where(legal, lows, np.inf).min(axis=0), lower)
        upper = np.where(legal, q.upper + above, -np.inf).max(axis=0)
        return Enclosure(lower, lower if np.array_equal(lower, upper) else upper, slopes)

    def _by_action(self, array: np.ndarray) -> np.ndarray:
        array = array.reshape(self._shape)
        return np.vstack([array, np.zeros(len(self._cells))]) if self._may_stop else array

    def _choose(self, q: Enclosure) -> np.ndarray:
        if not self._objective.is_episode:
            self._backups_to_settle -= 1
            if self._backups_to_settle < 0:
                return self.chosen[-1]
            self.chosen.clear()
        at_centres = sum((slope * self._centres[fluent] for fluent, slope in q.slopes.items()), q.lower)
        best = np.where(self._legal, at_centres, -np.inf).argmax(axis=0)[self.policy_cells.deciding]
        self.chosen.append((best if len(best) else np.zeros(1)).astype(np.min_scalar_type(len(self._legal))))
        return self.chosen[-1]


def _legal(model: CellModel, cells: np.ndarray) -> np.ndarray:
    """An (actions, cells) mask."""
    masks = [np.zeros((model.action_count, 0), bool)]
    for cases in map(model.cases, blocks(cells)):
        masks.append(np.array([cases.fork().holds(effect.legal) for effect in model.subtask.effects]))
    return np.hstack(masks)


def _centres(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The middle of each cell, or its one finite end."""
    ends = np.array([low, high])
    return np.where(np.isfinite(ends), ends, np.nan_to_num(ends[::-1], posinf=0, neginf=0)).mean(axis=0)
