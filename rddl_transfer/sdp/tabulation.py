"""From the value after the first step to a table of Q: one more backup, under each action."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.ranges import largest_finite
from rddl_transfer.model.dynamics import name_of
from rddl_transfer.runtime.tables import Table
from rddl_transfer.sdp.bellman import OVERHEAD_OF_A_BACKUP, Bellman
from rddl_transfer.sdp.budget import Meter
from rddl_transfer.sdp.cell_model import CellModel
from rddl_transfer.sdp.enclosures import Enclosure
from rddl_transfer.sdp.iteration import UNBOUNDED, Iterated
from rddl_transfer.sdp.layout import TableLayout
from rddl_transfer.sdp.partition import blocks
from rddl_transfer.xadd.grid import Ends
from rddl_transfer.xadd.table import Unrounded

# Shares of the largest value: the slack that counts as tight, and a gap that rollouts would hardly beat.
DEFAULT_SLACK, USUAL_GAP = 1e-3, 0.02
# Sums of values up to this size cannot overflow.
LARGEST_VALUE = 1e290
# Finding that an action leaves a cell's successors alone costs about as much as so many transitions.
COST_OF_A_CELL = 2
# An estimate of the transitions may fall short by this factor before the work is given up.
OVERRUN = 2


def reserve_table(model: CellModel) -> None:
    """Charge for all that `look_ahead` will do, so that a table too large is refused before any work."""
    meter, pairs = model.meter, len(model.valid) * model.action_count
    meter.check("table values", model.table_values)
    transitions = pairs * (model.fans[1] + COST_OF_A_CELL)
    multiplications = model.layers * (transitions + model.action_count * OVERHEAD_OF_A_BACKUP)
    meter.check("multiplications", multiplications)
    meter.spend("transitions", transitions)
    meter.spend("multiplications", multiplications)


def look_ahead(model: CellModel, values: Sequence[Sequence[Enclosure]]) -> list[Enclosure]:
    """The discounted expectation of each list of layers, shaped (layers, actions, cells)."""
    shape = (model.layers, model.action_count, model.grid.size)
    results = [Enclosure.zero(shape, model.sloped) for _ in values]
    regression, (fan, fresh) = model.regression, model.fans
    multiplications = len(model.valid) * model.action_count * fresh * model.layers * len(values)
    guard = Meter(OVERRUN * model.meter.share)
    for block in blocks(model.valid, max([fan, *regression.outcome_counts(0)])):
        first = regression.factors(0, block)
        for action in range(model.action_count):
            factors = regression.factors(action, block, first)
            # In many cells an action changes nothing, so the first action's expectation serves.
            changed = np.flatnonzero(factors.differ_from(first)) if action else np.arange(len(block))
            transitions = factors.crossed(changed)
            guard.spend("transitions", len(transitions.rows))
            bellman, cells = Bellman(transitions, model, multiplications), block[changed]
            for index, layers in enumerate(values):
                if len(changed) < len(block):
                    for array in results[index].arrays:
                        array[:, action, block] = array[:, 0].take(block, axis=1)
                for layer, value in enumerate(layers):
                    results[index] = _stored(results[index], (layer, action), cells, bellman.expect(value))
    return results


def _stored(whole: Enclosure, place: tuple[int, int], cells: np.ndarray, part: Enclosure) -> Enclosure:
    """The upper side gets an array of its own only once it differs."""
    if whole.is_exact and not part.is_exact:
        whole = whole._replace(upper=whole.lower.copy())
    whole.lower[place][cells] = part.lower
    if not whole.is_exact:
        whole.upper[place][cells] = part.upper
    for fluent, slope in part.slopes.items():
        whole.slopes[fluent][place][cells] = slope
    return whole


class Tabulation:
    """Q on the cells, what it is known to within, and the tables of its two sides."""

    def __init__(self, model: CellModel, value: Iterated, q: Enclosure) -> None:
        """`q` is what `look_ahead` made of the value. The rewards are added to it in place."""
        self._model, self._doubt = model, model.objective.discount * value.doubt
        q.add_in_place(model.rewards.expected)
        ends = model.grid.ends(model.sloped, np.arange(model.grid.size))
        self._check_growth(q, ends)
        model.check_decisions()
        model.rounding.check_separation(model.partition, model.grid)
        low, high = model.rewards.expected.lower_range(ends)
        self.largest = max(map(largest_finite, q.lower_range(ends)))
        self._allowance = self._allow_for(value.layers, q, max(largest_finite(low), largest_finite(high)))
        if not value.covers_fringes:
            self._allowance += model.rounding.beyond_the_cuts(model.objective, *model.reward_range)
        self._layout = TableLayout(model.boxes, model.rounding, model.subtask.places, model.valid)
        self._q = self._layout.arrange(q)
        # The second is the mean over the cells, under the worst action.
        self.widest_gap = self.usual_gap = self._doubt
        if not self._q.is_exact:
            self.widest_gap += float((self._q.upper - self._q.lower).max())
            self.usual_gap += float((q.upper[-1] - q.lower[-1])[:, model.valid].mean(axis=1).max())
        if model.sloped and not math.isfinite(self.widest_gap):
            raise NotSymbolic(UNBOUNDED)
        size = np.max([self._q.lower.max(), -self._q.lower.min(), self.largest])
        if not size + self.widest_gap + self._allowance < LARGEST_VALUE:
            raise NotSymbolic("its value is too large for a float")

    @property
    def is_tight(self) -> bool:
        return self.widest_gap <= DEFAULT_SLACK / 2 * self.largest

    def check_worth(self) -> None:
        """A table on too few cuts is sound, but is kept only where it does better than rollouts would."""
        model = self._model
        if not model.partition.is_cut_short or self.is_tight:
            return
        if not model.rounding.widens_cuts or self.usual_gap > USUAL_GAP * self.largest:
            hint = "" if model.objective.is_episode else "; --horizon would stop them"
            raise NotSymbolic(f"its backups need more cut points than the size budget allows{hint}")

    def table(self, *, is_upper: bool = False) -> Table:
        model, q = self._model, self._q
        margin = self._allowance + self._doubt if is_upper else -self._allowance
        intercepts = np.add((q.upper if is_upper else q.lower).swapaxes(1, 2), margin, order="C")
        weights = model.objective.total_weight(np.arange(model.layers) + 1)
        least, greatest = model.reward_range
        worst = greatest if is_upper else least
        # A reward with no bound has no fringe, so only a state that breaks the invariants would get this.
        fringe_values = weights * (worst if math.isfinite(worst) else 0.0) + margin
        slopes = {
            model.subtask.places[fluent]: np.ascontiguousarray(slope.swapaxes(1, 2))
            for fluent, slope in q.slopes.items()
            if slope.any()
        }
        slack = self.widest_gap + 2 * self._allowance
        columns = model.subtask.choices.columns
        return Unrounded(
            self._layout.cells, columns, intercepts, slopes, fringe_values, slack, self.largest, is_upper
        ).rounded()

    def _check_growth(self, q: Enclosure, ends: Ends) -> None:
        """A slope may run out to infinity only for one step: after it the fluent must be bounded."""
        dynamics = self._model.subtask.dynamics
        for fluent, own in ends.items():
            for end, reached in zip(own, dynamics.range_of(dynamics.next_state[fluent])):
                if math.isinf(reached) and q.slopes[fluent][..., np.isinf(end)].any():
                    raise NotSymbolic(
                        f"its reward grows with {name_of(fluent)}, which the invariants do not bound"
                    )

    def _allow_for(self, layers: Sequence[Enclosure], q: Enclosure, largest_reward: float) -> float:
        model, values = self._model, [*layers, q]
        steepest = sum(np.max([np.abs(value.slopes[f]).max() for value in values]) for f in model.sloped)
        intercepts = max(np.abs(side).max() for value in layers for side in (value.lower, value.upper))
        total_weight = float(model.objective.total_weight(model.objective.horizon))
        rounding = model.rounding.allowance(
            total_weight,
            intercepts + model.rewards.size,
            steepest,
            model.rewards.error,
            model.tail.relative_error,
        )
        return float(rounding + model.rounding.neglected(largest_reward) + model.tail.charge)
