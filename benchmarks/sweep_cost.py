"""A sweep of 20 values on a large task, beside solving some of them alone, for docs/solver.md.

Both start from the solver's policy for the shipped reward, which is found first and is not counted.
Finished steps are remembered in out/benchmarks/sweep.
"""

import json

import numpy as np
from common import COMMAND, OUT, timed, write_table

import rddl_transfer

TASK, NAME = ["SysAdmin_MDP_ippc2011", "5"], "REBOOT-PENALTY"
VALUES = [f"{0.25 * step:g}" for step in range(1, 21)]
# Solving all twenty alone would take twenty minutes more.
ALONE = VALUES[1::6]
FOLDER = OUT / "sweep"
EPISODES = 4000


def cpu_seconds(command, name, *arguments):
    record = FOLDER / f"{name}.json"
    if not record.exists():
        record.write_text(json.dumps(timed(*COMMAND, command, *TASK, *arguments, "-o", FOLDER / name).cpu))
    return json.loads(record.read_text())


def compare(value):
    """The returns of the floor, the source, the sweep and the single solve, on the same fresh episodes."""
    row = FOLDER / "sweep/rows" / f"{VALUES.index(value) + 1:02}"
    rows = rddl_transfer.evaluate(row, FOLDER / f"alone-{value}", episodes=EPISODES)
    by_policy = {}
    for entry in rows:
        by_policy.setdefault(entry["policy"], []).append(entry["return"])
    return max(by_policy["no-op"] + by_policy["random"]), by_policy["source"][0], *by_policy["solved"]


def main():
    FOLDER.mkdir(exist_ok=True)
    cpu_seconds("compile", "source", "--objective", "episode")
    source = ["--policy", FOLDER / "source"]
    together = cpu_seconds("sweep", "sweep", *source, "--vary", f"{NAME}={','.join(VALUES)}")
    alone = np.mean([cpu_seconds("solve", f"alone-{v}", *source, "--set", f"{NAME}={v}") for v in ALONE])
    table, scores = [[NAME, "No-op or random", "Source", "In the sweep", "Solved alone", "Score"]], []
    for value in ALONE:
        floor, *returns = compare(value)
        scores.append((returns[1] - floor) / (returns[2] - floor))
        table.append([value, *(f"{number:.1f}" for number in (floor, *returns)), f"{scores[-1]:.3f}"])
    cost = f"{together:.0f} s for {len(VALUES)}: {together / alone:.1f} solves"
    write_table(
        "solver.md",
        "sweep",
        [*table, ["CPU time, mean score", "", "", cost, f"{alone:.0f} s each", f"{np.mean(scores):.3f}"]],
    )


if __name__ == "__main__":
    main()
