"""`solve` from a source in a rut, on the pairs of ruts.csv. It writes a table of docs/solver.md."""

import sys

import numpy as np
from common import write_table
from competition import result, score, solve_rows, stored
from competition_pairs import read_pairs

PAIRS = read_pairs("ruts.csv")

if __name__ == "__main__":
    for pair in PAIRS:
        if pair.name.startswith(tuple(sys.argv[1:]) or ""):
            result(pair, "solve")
    done = [pair for pair in PAIRS if stored(pair, "solve")]
    means = (f"{np.mean([score(pair, run) for pair in done]):.2f}" for run in ("source", "solve"))
    write_table("solver.md", "ruts", [*solve_rows(done), [f"Mean of {len(done)}", "", *means, *[""] * 4]])
