"""Diff, compile, solve and audit the first instance of each public problem, and write docs/corpus.md.

Finished problems are remembered in out/benchmarks/corpus; delete a problem's folder to measure it again.
"""

import argparse
import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from common import COMMAND, OUT, as_arguments, timed, write_table

from corpus import PROBLEMS
from reference import diff_reward_gaps

GUARANTEES = ("proven", "sampled", "estimated")


def diffs(problem, folder):
    """The pair's arguments, and whether its diff reward equals R_t - R_s in pyRDDLGym."""
    folder.mkdir(parents=True, exist_ok=True)
    options = as_arguments(problem.change(folder))
    timed(*COMMAND, "diff", *problem.files, *options, "-o", folder / "diff")
    target = [folder / f"target_{part}_as_read.rddl" for part in ("domain", "instance")]
    texts = json.loads((folder / "diff/diff/summary.json").read_text())["tasks"]["target"]
    for path, text in zip(target, texts.values()):
        path.write_text(text)
    gaps = diff_reward_gaps(
        problem.files, target, [folder / f"diff/diff/{part}.rddl" for part in ("domain", "instance")]
    )
    return [*problem.files, *options], bool(np.abs(gaps).max() < 1e-9)


def measure(name, arguments, diff_agrees, effort):
    folder = OUT / "corpus" / name
    compiled, solved = folder / "compiled", folder / "solved"
    record = {"diff": diff_agrees, "effort": effort}
    for step in (
        ["compile", *arguments, "--effort", effort, "--no-cache", "-o", compiled],
        ["solve", compiled, "--effort", effort, "-o", solved],
        ["verify", solved],
        ["evaluate", solved, "--json"],
    ):
        result = timed(*COMMAND, *step, check=False)
        record[step[0]] = result._asdict()
        if result.status:
            record["failure"] = f"{step[0]}, exit {result.status}: {result.output.strip()}"
            break
    for artifact in filter(lambda path: path.exists(), (compiled, solved)):
        record[artifact.name] = json.loads((artifact / "manifest.json").read_text())
        if "failure" not in record:
            shutil.rmtree(artifact)
    (folder / "record.json").write_text(json.dumps(record))
    print(name, record.get("failure", "done")[-300:], flush=True)


def shown(value):
    margin = (value["high"] - value["low"]) / 2
    return f"{value['mean']:.4g}" + (f" ± {margin:.2g}" if margin else "")


def row(name, record):
    if "failure" in record:
        return [name, record["failure"].splitlines()[0], *[""] * 9]
    manifest, output = record["solved"], record["evaluate"]["output"]
    no_op = next(entry for entry in json.loads(output[output.index("[\n") :]) if entry["policy"] == "no-op")
    low, high = no_op["return_interval"] or (0, 0)
    values = manifest["values"]
    returns = [{"mean": no_op["return"], "low": low, "high": high}, values["before"], values["target_task"]]
    return [
        name,
        record["compiled"]["guarantee"],
        manifest["solved"]["method"],
        manifest["guarantee"],
        *(shown(value) if value and value["mean"] is not None else "undefined" for value in returns),
        *(f"{record[step]['cpu']:.0f}" for step in ("compile", "solve", "verify")),
        f"{max(record[step]['mebibytes'] for step in ('compile', 'solve', 'verify')):.0f}",
    ]


def write_page(records):
    mdps = {name: record for name, record in records.items() if PROBLEMS[name].kind != "pomdp"}
    header = ["Problem", "Compiled", "Solver", "Solved", "No-op", "Source", "Solved return"]
    header += ["Compile, s", "Solve, s", "Verify, s", "Peak MiB"]
    write_table("corpus.md", "problems", [header, *(row(*entry) for entry in mdps.items())])
    refused = [r for name, r in records.items() if name not in mdps and "POMDP" in r.get("failure", "")]
    totals = [
        ["Of the public problems", "Count"],
        ["Measured", f"{len(records)} of {len(PROBLEMS)}"],
        ["Diffs that agree with pyRDDLGym", f"{sum(r['diff'] for r in records.values())} of {len(records)}"],
        ["POMDPs that `compile` refuses as such", f"{len(refused)} of {len(records) - len(mdps)}"],
        [
            "MDPs that compile, solve and verify",
            f"{sum('failure' not in r for r in mdps.values())} of {len(mdps)}",
        ],
    ]
    for kind in ("compiled", "solved"):
        counts = Counter(record[kind]["guarantee"] for record in mdps.values() if kind in record)
        totals.append(
            [f"Guarantees of the {kind} artifacts", ", ".join(f"{counts[g]} {g}" for g in GUARANTEES)]
        )
    totals.append(["`--effort`", ", ".join(map(str, sorted({record["effort"] for record in mdps.values()})))])
    write_table("corpus.md", "totals", totals)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Measure only these problems.")
    parser.add_argument("--effort", type=float, default=0.1)
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    paths = {name: OUT / "corpus" / name / "record.json" for name in PROBLEMS}
    with ThreadPoolExecutor(options.jobs) as pool:
        jobs = [
            pool.submit(measure, name, *diffs(PROBLEMS[name], paths[name].parent), options.effort)
            for name in options.names or PROBLEMS
            if not paths[name].exists()
        ]
        for job in jobs:
            job.result()
    write_page({name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()})


if __name__ == "__main__":
    main()
