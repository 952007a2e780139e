"""One step of a task as sums over the outcomes of its draws, in place of samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rddl_transfer.runtime.masses import MASSES
from rddl_transfer.runtime.numbering import Numbering
from rddl_transfer.runtime.state_codes import StateCodes
from rddl_transfer.runtime.states import Columns, Generated, as_rows

# Small enough for the arrays of one batch to stay in the processor's cache.
OUTCOMES_AT_ONCE = 2**17
# Told how many outcomes are about to be listed. It may raise.
Spend = Callable[[int], None]


@dataclass(frozen=True, eq=False)
class Listing:
    """The joint outcomes of some draws. They depend on the state and the action only through given values."""

    given_is_bool: tuple[bool, ...]
    # From the given values and the drawn ones to the results, followed by the parameters of each draw.
    results: Generated
    # For each draw: its distribution, how many parameters it has, and its value in each outcome.
    draws: tuple[tuple[str, int, np.ndarray], ...]

    @property
    def width(self) -> int:
        return len(self.draws[0][-1])

    def keys(self, given: Columns, count: int) -> np.ndarray:
        """The given values of `count` cases, for a Numbering."""
        return as_rows(given, count).T.view(np.uint64)

    def outcomes(self, keys: np.ndarray, spend: Spend) -> Iterator[tuple[np.ndarray, Columns]]:
        """In batches of cases: (cases, width) chances, and the results, which broadcast to that shape."""
        spend(keys.shape[1] * self.width)
        size = max(1, OUTCOMES_AT_ONCE // self.width)
        for first in range(0, keys.shape[1], size):
            batch = keys[:, first : first + size, None].view(float)
            given = [values != 0 if is_bool else values for values, is_bool in zip(batch, self.given_is_bool)]
            results = list(self.results(given, [drawn for _, _, drawn in self.draws]))
            chances = np.ones((batch.shape[1], self.width))
            for name, parameter_count, drawn in reversed(self.draws):
                chances *= MASSES[name](drawn.astype(float), *results[-parameter_count:])
                del results[-parameter_count:]
            yield chances, results


@dataclass(frozen=True, eq=False)
class Factor:
    """Fluents whose next values share draws, and share none with any other."""

    fluents: tuple[int, ...]
    listing: Listing


@dataclass(frozen=True, eq=False)
class Transitions:
    codes: StateCodes
    # From the state and the action to the next value of each fluent that is certain, and the code 0 of the
    # others. Then, for each factor, whether it is in doubt and its given values.
    certain: Generated
    factors: tuple[Factor, ...]
    # From a state to whether it terminates, and whether it satisfies the invariants.
    status: Generated

    def terminal_and_valid(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        terminates, is_valid = self.status(self.codes.columns(codes))
        return np.broadcast_to(terminates, codes.shape[1]), np.broadcast_to(is_valid, codes.shape[1])


@dataclass(frozen=True, eq=False)
class MeanReward:
    # Each listing has one result, whose mean has no closed form.
    listings: tuple[Listing, ...]
    # From the state and the action to the given values of every listing.
    given: Generated
    # From the state, the action, those means and the means of their absolute values, to the expected reward
    # and the summed sizes of what was averaged and added on the way. Its rounding error grows with that.
    combine: Generated

    def at(self, state: Columns, action: Columns, shape: tuple[int, ...], spend: Spend) -> Columns:
        pending = [np.broadcast_to(values, shape).ravel() for values in self.given(state, action)]
        means, sizes = [], []
        for listing in self.listings:
            given, pending = pending[: len(listing.given_is_bool)], pending[len(listing.given_is_bool) :]
            distinct = Numbering(len(given))
            cases = distinct.add(listing.keys(given, int(np.prod(shape)))).reshape(shape)
            sums = []
            for chances, (values,) in listing.outcomes(distinct.keys, spend):
                weighted = chances * np.where(chances > 0, values, 0.0)
                sums.append([weighted.sum(axis=1), np.abs(weighted).sum(axis=1)])
            mean, size = np.concatenate(sums, axis=1)[:, cases]
            means.append(mean)
            sizes.append(size)
        return [np.broadcast_to(values, shape) for values in self.combine(state, action, means, sizes)]
