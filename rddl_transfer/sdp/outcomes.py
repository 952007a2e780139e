"""The joint outcomes of the draws below some expressions, and their probabilities in each cell."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model.distributions import distribution_of
from rddl_transfer.model.expr import Expr, find
from rddl_transfer.xadd.cases import Cases, CellValues

MOST_OUTCOMES = 4096


class Outcomes:
    def __init__(self, draws: Sequence[Expr], values_of: Callable[[Expr], np.ndarray]) -> None:
        """A draw must come after those that its parameters read."""
        self.draws = draws
        listed = [values_of(draw) for draw in draws]
        self.count = math.prod(map(len, listed))
        if self.count > MOST_OUTCOMES:
            raise NotSymbolic(f"one value depends on draws with more than {MOST_OUTCOMES:,} joint outcomes")
        self._values = [grid.reshape(-1, 1) for grid in np.meshgrid(*listed, indexing="ij")]

    def drawn(self) -> dict[Expr, np.ndarray]:
        pairs = zip(self.draws, self._values)
        return {draw: values > 0 if draw.type == "bool" else values for draw, values in pairs}

    def weigh(self, cases: Cases) -> tuple[dict[Expr, CellValues], np.ndarray]:
        """The values of the draws, shaped (outcomes, 1), and the probabilities, shaped (outcomes, cells)."""
        drawn: dict[Expr, CellValues] = dict(self.drawn())
        chance = np.ones((1, 1))
        for draw, values in zip(self.draws, self._values):
            parameters = [cases.plain(arg, "a probability", drawn) for arg in draw.args]
            outcomes = distribution_of(draw).outcomes
            assert outcomes
            chance = chance * outcomes.mass(values, *parameters)
        return drawn, np.broadcast_to(chance, (self.count, len(cases.cells)))


class Draws:
    """The outcomes below expressions. Actions share most of theirs, so each is found once."""

    def __init__(self, values_of: Callable[[Expr], np.ndarray]) -> None:
        self._values_of = values_of
        self._below: dict[Expr, list[Expr]] = {}
        self._outcomes: dict[tuple[Expr, ...], Outcomes] = {}

    def outcomes(self, *roots: Expr) -> Outcomes:
        draws = tuple(dict.fromkeys(draw for root in roots for draw in self._draws(root)))
        if draws not in self._outcomes:
            self._outcomes[draws] = Outcomes(draws, self._values_of)
        return self._outcomes[draws]

    def independent_groups(self, roots: Sequence[Expr]) -> list[list[int]]:
        """The indices of `roots`, grouped so that no two groups share a draw."""
        groups: list[tuple[list[int], set[Expr]]] = []
        for index, root in enumerate(roots):
            members, draws = [index], set(self._draws(root))
            for group in [group for group in groups if draws & group[1]]:
                groups.remove(group)
                members, draws = group[0] + members, group[1] | draws
            groups.append((members, draws))
        return sorted(sorted(members) for members, _ in groups)

    def _draws(self, root: Expr) -> list[Expr]:
        if root not in self._below:
            self._below[root] = find([root], Op.DRAW) if root.random else []
        return self._below[root]
