"""The rows of `evaluate` as tables of text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rddl_transfer.views.phrases import Rows

EVALUATION_LEGEND = (
    "Brackets are 95% intervals; other returns are exact. The policies share their episodes' noise."
)
# An interval shows this many digits of its width, within the digits that an exact value shows.
WIDTH_DIGITS, EXACT_DIGITS = 2, 6
# Returns that differ by this share differ by rounding alone.
SAME = 1e-12


def evaluation_tables(rows: Sequence[dict[str, Any]]) -> dict[str, Rows]:
    """For each task, a title and a table."""
    tables = {}
    for task in dict.fromkeys(row["task"] for row in rows):
        own = [row for row in rows if row["task"] == task]
        where = " (in pyRDDLGym)" if own[0]["simulator"] == "pyrddlgym" else ""
        header = ["policy", "folder", "return", "difference from the source", "episodes"]
        tables[f"Return of one episode in {task}{where}"] = [header, *map(_cells, own)]
    return tables


def evaluation_notes(rows: Sequence[dict[str, Any]]) -> list[str]:
    """What to print below the tables."""
    left_out = [
        f"{' of '.join(filter(None, (row['policy'], row['folder'])))} is left out: {row['left_out']}."
        for row in rows
        if row["left_out"]
    ]
    return [EVALUATION_LEGEND, *left_out]


def _cells(row: dict[str, Any]) -> list[str]:
    if row["left_out"]:
        return [row["policy"], row["folder"] or "", "left out", "", ""]
    is_source = row["policy"] == "source" and row["difference"] == 0
    difference = "" if is_source or row["difference"] is None else _number(row, "difference", "+")
    return [
        row["policy"],
        row["folder"] or "",
        _number(row, "return", ""),
        difference,
        f"{row['episodes']:,}",
    ]


def _number(row: dict[str, Any], name: str, sign: str) -> str:
    mean, interval = row[name], row[f"{name}_interval"]
    if row["exact"]:
        return f"{mean:{sign}.{EXACT_DIGITS}g}"
    if interval is None:
        return f"{mean:{sign}.{EXACT_DIGITS}g} [no interval]"
    low, high = interval
    if high - low <= SAME * abs(mean):
        return f"{mean:{sign}.{EXACT_DIGITS}g} [in every episode]"
    places = WIDTH_DIGITS - 1 - math.floor(math.log10(high - low))
    is_plain = places < EXACT_DIGITS and max(-low, high) < 10**9
    form = f"{sign}.{max(places, 0)}f" if is_plain else f"{sign}.{EXACT_DIGITS}g"
    return f"{mean:{form}} [{low:{form}}, {high:{form}}]"
