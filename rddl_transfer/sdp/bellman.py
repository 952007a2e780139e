"""A backup as an operator on piecewise-linear functions `intercept[cell] + slopes[cell] . x`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from rddl_transfer.model.expr import Expr
from rddl_transfer.sdp.regression import MOST_TRANSITIONS, Backup, Branches, Regression, too_many_transitions
from rddl_transfer.sdp.spans import Envelope, Slopes, Spans

# Below this many transitions, importing SciPy costs more than its faster product saves.
WORTH_SCIPY = 400_000


class Bellman:
    """Functions are given on the whole grid, and results on `cells`."""

    def __init__(self, backup: Backup, regression: Regression, spans: Spans, discount: float):
        self.cells, self.leaks, self.reward, self.reward_slopes = (
            backup.cells, backup.leaks, backup.reward, backup.reward_slopes,
        )  # fmt: skip
        self.envelope = Envelope(spans, backup.branches.codes, spans.grid.may_hold_states)
        self._rows, self._weights = backup.branches.rows, discount * backup.branches.chance
        self._pieces, self._piece_matrix = backup.branches.pieces, regression.piece_matrix()

    def regress_slopes(self, slopes: Slopes) -> tuple[Slopes, np.ndarray]:
        """The slopes after a backup, and the part of the intercept that does not come from intercepts."""
        totals = np.array([*self.reward_slopes.values(), self.reward])
        for fluent, slope in self.envelope.slopes(slopes).items():
            reached = self._weights * slope[self.envelope.columns]
            for total, coefficients in zip(totals, self._piece_matrix.T):
                total += self._row_sums(reached * coefficients[self._pieces[fluent]])
        return dict(zip(slopes, totals)), totals[-1]

    def discounted(self, extended: np.ndarray) -> np.ndarray:
        """The discounted expectation of values given for cells and boxes."""
        return self._row_sums(self._weights * extended[self.envelope.columns])

    def repeated_product(self, width: int) -> Callable[[np.ndarray], np.ndarray]:
        """`discounted`, for a caller that will apply it many times."""
        if len(self._rows) < WORTH_SCIPY:
            return self.discounted
        from scipy.sparse import csr_array

        starts = np.searchsorted(self._rows, np.arange(len(self.cells) + 1)).astype(np.int32)
        return csr_array((self._weights, self.envelope.columns, starts), (len(self.cells), width)).dot

    def _row_sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._rows, values, len(self.cells))


def join(parts: Iterable[Backup], sloped: Sequence[Expr]) -> Backup:
    """Backups of disjoint sets of cells as one."""
    none, no_index = np.zeros(0), np.zeros(0, np.int64)
    backups = [
        Backup(
            no_index,
            none,
            dict.fromkeys(sloped, none),
            Branches(no_index, none, no_index, dict.fromkeys(sloped, no_index)),
            False,
        )
    ]
    rows = transitions = 0
    for backup in parts:
        backup.branches.rows[:] += rows
        rows, transitions = rows + len(backup.cells), transitions + len(backup.branches.rows)
        if transitions > MOST_TRANSITIONS:
            raise too_many_transitions()
        backups.append(backup)
    branches = [backup.branches for backup in backups]
    return Backup(
        np.concatenate([backup.cells for backup in backups]),
        np.concatenate([backup.reward for backup in backups]),
        {f: np.concatenate([backup.reward_slopes[f] for backup in backups]) for f in sloped},
        Branches(
            np.concatenate([part.rows for part in branches]),
            np.concatenate([part.chance for part in branches]),
            np.concatenate([part.codes for part in branches]),
            {f: np.concatenate([part.pieces[f] for part in branches]) for f in sloped},
        ),
        any(backup.leaks for backup in backups),
    )
