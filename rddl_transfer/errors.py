"""The errors that users see, and the places in their files that errors point at."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple

EXCERPT_WIDTH = 100


class Source(NamedTuple):
    name: str
    text: str


class Place(NamedTuple):
    source: Source
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The line, cut to a readable width, with a caret under the column."""
        line = self.source.text.split("\n")[self.line - 1]
        start = max(0, self.column - EXCERPT_WIDTH)
        shown = "".join(c if c.isprintable() else " " for c in line[start : self.column + EXCERPT_WIDTH])
        return f"  {shown.rstrip()}\n  {' ' * (self.column - 1 - start)}^"


class RddlTransferError(Exception):
    """The root of every error that this package raises on purpose."""

    exit_status = 2

    def __init__(self, cause: str, at: Place | None = None) -> None:
        super().__init__(f"{at}: {cause}\n{at.excerpt()}" if at else cause)
        self.cause = cause
        self.at = at


class InputError(RddlTransferError):
    """A file or an option is wrong."""


class LimitError(RddlTransferError):
    """The input is valid, but past a stated limit."""

    exit_status = 3


class NotSymbolic(RddlTransferError):
    """A function has no exact piecewise-linear form within the size budget."""

    exit_status = 3


def unknown(kind: str, name: str, known: Iterable[str], at: Place | None = None) -> InputError:
    by_lowercase = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lowercase, n=1, cutoff=0.5)
    hint = f"; did you mean '{by_lowercase[nearest[0]]}'?" if nearest else ""
    return InputError(f"unknown {kind} '{name}'{hint}", at)


def check_number(name: str, value: Any, low: float, high: float, *, whole: bool) -> None:
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high):
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name.replace('_', '-')} must be {kind} from {low:,} to {high:,}, found {value!r}")
