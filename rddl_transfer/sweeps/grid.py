"""The combinations that `--vary` asks for, and the order in which they are solved."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rddl_transfer import limits
from rddl_transfer.errors import InputError, LimitError

# A whole sweep gets the work of so many solves, but no row less than a share of one.
# Choosing and judging the policies of twenty rows costs about two solves more.
TOTAL_EFFORT, LEAST_EFFORT = 1.2, 0.02


@dataclass(frozen=True)
class Grid:
    names: tuple[str, ...]
    values: tuple[tuple[str, ...], ...]

    @classmethod
    def of(cls, texts: Sequence[str]) -> Grid:
        listed: dict[str, tuple[str, ...]] = {}
        for text in texts:
            name, _, values = (part.strip() for part in text.partition("="))
            entries = tuple(value.strip() for value in values.split(","))
            if not name or not all(entries):
                raise InputError(f"--vary expects 'NAME(args)=V1,V2,...', found {text!r}")
            if name in listed:
                raise InputError(f"--vary names {name} twice; list all its values in one")
            listed[name] = entries
        if not listed:
            raise InputError("name at least one non-fluent with --vary 'NAME(args)=V1,V2,...'")
        if math.prod(map(len, listed.values())) > limits.SWEEP_ROWS:
            raise LimitError(f"--vary gives more combinations than the limit of {limits.SWEEP_ROWS:,}")
        return cls(tuple(listed), tuple(listed.values()))

    @cached_property
    def rows(self) -> list[tuple[str, ...]]:
        """In the order typed: the last name changes fastest."""
        return list(itertools.product(*self.values))

    def settings(self, row: int) -> list[str]:
        return [f"{name}={value}" for name, value in zip(self.names, self.rows[row])]

    @cached_property
    def waves(self) -> list[list[int]]:
        """Rows of one wave start from the policies of earlier waves, so workers cannot change a result.

        The middle row is first, and each later one is the furthest from all before it. Waves double in size.
        """
        places = np.array(list(itertools.product(*(np.linspace(-1, 1, len(own)) for own in self.values))))
        order = [int(np.abs(places).sum(axis=1).argmin())]
        distance = np.full(len(places), np.inf)
        while len(order) < len(places):
            distance = np.minimum(distance, np.abs(places - places[order[-1]]).sum(axis=1))
            order.append(int(distance.argmax()))
        ends = [0, *(2**power for power in range(len(order).bit_length() - 1)), len(order)]
        return [order[first:last] for first, last in itertools.pairwise(ends)]

    def effort_share(self, wave: Sequence[int]) -> float:
        """Each wave gets the same work, since what the early ones learn serves all the later."""
        return max(min(TOTAL_EFFORT, len(self.rows)) / len(self.waves) / len(wave), LEAST_EFFORT)
