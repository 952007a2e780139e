"""The real-action pairs of competition.csv beside JaxPlan. It writes the table of docs/actions.md."""

import argparse

import numpy as np
from common import write_table
from competition import result, score, stored
from competition_pairs import PAIRS

REAL = [pair for pair in PAIRS if not pair.is_discrete]
# The search's settings were chosen on the first pair of each domain.
TUNED, HELD_OUT = REAL[::2], REAL[1::2]
RUNS = ("source", "solve", "jaxplan")


def cell(pairs, run):
    """The mean score, if all of these pairs have the run."""
    return (
        f"{np.mean([score(p, run) for p in pairs]):.3f}" if all(stored(p, run) for p in pairs) else "not run"
    )


def row(pair):
    solved = stored(pair, "solve")
    if not solved:
        return [pair.name, *["not run"] * 6]
    mean, _, high = solved["return"]
    costs = f"{mean:,.0f} ± {high - mean:,.0f}", f"{solved['cpu']:.0f}", f"{solved['decision']:.0f}"
    return [pair.name, *(cell([pair], run) for run in RUNS), *costs]


def rows(pairs):
    titles = ["Pair", "Source policy", "`solve`", "JaxPlan", "Return of `solve`", "CPU, s", "Decision, µs"]
    return [titles, *map(row, pairs), ["Mean", *(cell(pairs, run) for run in RUNS), "", "", ""]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", default="solve,jaxplan", help="some of %(default)s")
    for run in filter(None, parser.parse_args().runs.split(",")):
        for pair in TUNED + HELD_OUT:
            result(pair, run)
    write_table("actions.md", "held-out", rows(HELD_OUT))
    write_table("actions.md", "tuned", rows(TUNED))
