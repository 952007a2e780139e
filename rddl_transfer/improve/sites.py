"""The objects of a task as a graph. A site is a tuple of objects, and holds the fluents of that tuple."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import Expr
from rddl_transfer.model.graph import fluents_read
from rddl_transfer.model.terms import Terms, combine, split
from rddl_transfer.store.folders import Arrays

# A local network pays for its cost where at least so many like sites have both a state and an action.
FEWEST_ALIKE = 12
# The links are a dense matrix, so their cost grows with the square of the number of sites.
MOST_LINKED = 100
# Each site has an output of its own in the value network.
MOST_SITES = 256
# One input or output of a network: its site, or None, and a name that is the same at like sites.
# The local network does not read an input with no name.
Port = tuple[int | None, Hashable]


@dataclass(frozen=True)
class Sites:
    index: dict[tuple[str, ...], int]
    # The types of each site's objects.
    kinds: list[tuple[str, ...]]
    # Whether a next value at the row's site reads a fluent at the column's.
    reads: np.ndarray
    # Whether the networks have a local part.
    shares_weights: bool

    def of(self, fluent: Expr | None) -> int | None:
        return None if fluent is None else self.index.get(fluent.payload[1])

    def port(self, fluent: Expr | None, role: Hashable) -> Port:
        return (None, role) if fluent is None else (self.of(fluent), (fluent.payload[0], role))

    @property
    def signal_ports(self) -> list[Port]:
        return [*enumerate(self.kinds), (None, ())]

    def signals(self, reward: Expr) -> list[Expr]:
        """The mean reward as a sum: the terms that are mostly about each site, and then the others."""
        groups: list[Terms] = [{} for _ in self.signal_ports]
        for term, weight in split(reward, expected=True).items():
            votes = Counter(site for f in fluents_read([term]) if (site := self.of(f)) is not None)
            is_local = 0 < len(votes) <= max(1, len(self.kinds) // 4)
            groups[votes.most_common(1)[0][0] if is_local else -1][term] = weight
        return [combine(group) for group in groups]

    def wiring(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> Arrays:
        """The fixed arrays of a local network. An input with no site goes to all. The last one is zero."""
        if not self.shares_weights:
            return {}
        channels = _numbered([name for _, name in inputs[:-1] if name is not None])
        site_inputs = np.full((len(channels), len(self.kinds)), len(inputs) - 1)
        for row, (site, name) in enumerate(inputs[:-1]):
            if name is not None:
                site_inputs[channels[name], slice(None) if site is None else site] = row
        channels = _numbered([name for site, name in outputs if site is not None])
        directions = [self.reads] if (self.reads == self.reads.T).all() else [self.reads, self.reads.T]
        typical_degree = self.reads.sum() / self.reads.any(axis=1).sum()
        return {
            "links": (np.vstack(directions) / np.sqrt(typical_degree)).astype(np.float32),
            "site_inputs": site_inputs,
            "site_outputs": np.array(
                [0 if site is None else channels[name] * len(self.kinds) + site for site, name in outputs]
            ),
            "has_site": np.array([[site is not None] for site, _ in outputs], np.float32),
        }


def find_sites(dynamics: Dynamics) -> Sites:
    fluents = [f.payload for f in (*dynamics.states, *dynamics.action_fluents)]
    kinds = {
        objects: tuple(dynamics.task.pvariables[name].parameters) for name, objects in fluents if objects
    }
    if len(kinds) > MOST_SITES:
        kinds = {}
    index = _numbered(list(kinds))
    reads = np.zeros((len(index), len(index)), bool)
    for fluent, value in dynamics.next_state.items():
        if fluent.payload[1] in index:
            read = [index[f.payload[1]] for f in fluents_read([value]) if f.payload[1] in index]
            reads[index[fluent.payload[1]], read] = True
    np.fill_diagonal(reads, False)
    acted_on = {f.payload[1] for f in dynamics.action_fluents} & {f.payload[1] for f in dynamics.states}
    alike = Counter(kinds[objects] for objects in acted_on if objects in kinds)
    shares_weights = (
        max(alike.values(), default=0) >= FEWEST_ALIKE and len(kinds) <= MOST_LINKED and reads.any()
    )
    return Sites(index, list(kinds.values()), reads, bool(shares_weights))


def _numbered(names: Sequence) -> dict:
    return {name: number for number, name in enumerate(dict.fromkeys(names))}
