"""Diff, compile, audit and train each public problem with default settings, and write docs/corpus.md.

Finished problems are remembered in out/benchmarks/corpus; delete a problem's folder to measure it again.
"""

import json
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from common import COMMAND, OUT, as_arguments, timed, write_table

from corpus import PROBLEMS
from reference import diff_reward_gaps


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


def measure(name, arguments, diff_agrees):
    folder = OUT / "corpus" / name
    record = {"diff": diff_agrees}
    artifact = folder / "artifact"
    compiled = timed(*COMMAND, "compile", *arguments, "-o", artifact, check=False)
    if compiled.status:
        record["refusal"] = (
            f"exit {compiled.status}: " + compiled.output.splitlines()[0].split(": ", 1)[-1].split("; ")[0]
        )
    else:
        manifest = json.loads((artifact / "manifest.json").read_text())
        training = next(stage["seconds"] for stage in manifest["stages"] if stage["name"] == "source policy")
        reasons = [term["reason"] for term in manifest["terms"] if term["reason"]]
        record |= {
            "guarantee": manifest["guarantee"],
            "reason": reasons[0] if reasons else "",
            "seconds": compiled.wall - training,
            "training": training,
            "mebibytes": compiled.mebibytes,
            "verify": timed(*COMMAND, "verify", artifact, check=False)._asdict(),
            "train": timed(
                *COMMAND,
                "train",
                artifact,
                "-o",
                folder / "run",
                "--seeds",
                1,
                "--episodes",
                10,
                "--resume",
                check=False,
            )._asdict(),
        }
    (folder / "record.json").write_text(json.dumps(record))
    print(name, record.get("guarantee") or record["refusal"], flush=True)


def row(name, record):
    start = [name, PROBLEMS[name].kind, "yes" if record["diff"] else "NO"]
    if "refusal" in record:
        return [*start, "refused", "", "", "", "", "", record["refusal"]]
    sizes = [f"{record['seconds']:.1f}", f"{record['training']:.0f}", f"{record['mebibytes']:.0f}"]
    outcomes = ["NO" if record[step]["status"] else "yes" for step in ("verify", "train")]
    return [*start, record["guarantee"], *sizes, *outcomes, record["reason"]]


def main(names):
    paths = {name: OUT / "corpus" / name / "record.json" for name in PROBLEMS}
    todo = [
        (name, *diffs(PROBLEMS[name], paths[name].parent))
        for name in names or PROBLEMS
        if not paths[name].exists()
    ]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda job: measure(*job), todo))
    if names:
        return
    records = {name: json.loads(path.read_text()) for name, path in paths.items()}
    header = [
        "Problem",
        "Class",
        "Diff agrees",
        "Guarantee",
        "Compile, s",
        "Source policy, s",
        "Peak MiB",
        "Verifies",
        "Trains",
        "Why",
    ]
    write_table("corpus.md", "problems", [header, *(row(name, record) for name, record in records.items())])
    counts = Counter(
        (PROBLEMS[name].kind, record.get("guarantee", "refused")) for name, record in records.items()
    )
    outcomes, kinds = ("proven", "sampled", "refused"), sorted({kind for kind, _ in counts})
    write_table(
        "corpus.md",
        "totals",
        [["Class", *outcomes], *([kind, *(counts[kind, o] for o in outcomes)] for kind in kinds)],
    )


if __name__ == "__main__":
    main(sys.argv[1:])
