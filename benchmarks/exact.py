"""`rddl-transfer solve` where it gives a proof, and value iteration beside pyRDDLGym-symbolic's.

It writes the tables of docs/exact.md. Finished rows are kept in out/benchmarks/exact.json, so a run that was
stopped goes on where it was. Delete that file to measure again.
"""

import json
import time
from dataclasses import replace
from statistics import median

from common import COMMAND, DOMAINS, OUT, fresh, pair, timed, write_table
from competition_pairs import PAIRS

from corpus import PROBLEMS
from rddl_transfer.errors import NotSymbolic
from rddl_transfer.language.files import read_pair
from rddl_transfer.model.diff import pair_tasks
from rddl_transfer.model.dynamics import ground_dynamics
from rddl_transfer.reachable.solving import explore
from rddl_transfer.runtime.objective import Objective

KEPT = OUT / "exact.json"
PEER_SECONDS = 300
PEER_TASKS = {
    "reservoir/positive": pair("reservoir")[::2],
    "SysAdmin 1": PROBLEMS["SysAdmin_MDP_ippc2011"].numbered(1).files,
}
HEADER = ["Task", "States", "Source policy", "Solved", "Proven gap", "CPU time", "Memory", "`lower_bound.py`"]


def kept(name, measure, *arguments):
    rows = json.loads(KEPT.read_text()) if KEPT.exists() else {}
    if name not in rows:
        rows[name] = measure(*arguments)
        KEPT.write_text(json.dumps(rows, indent=1))
    return rows[name]


def solved(*arguments):
    folder = fresh()
    process = timed(*COMMAND, "solve", *arguments, "--no-cache", "-o", folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    values = {name: value["mean"] for name, value in manifest["values"].items() if value}
    assert manifest["solved"]["method"] == "reachable" and manifest["guarantee"] == "proven"
    gap = (values["ceiling"] - values["target_bound"]) / abs(values["target_task"])
    return [
        f"{manifest['terms'][0]['cells']:,}",
        f"{values['before']:.3f}",
        f"{values['target_task']:.3f}",
        f"{gap:.0e}",
        f"{process.cpu:.1f} s",
        f"{process.mebibytes:,.0f} MiB",
        f"{(folder / 'lower_bound.py').stat().st_size / 1e6:.1f} MB",
    ]


def bundled_rows():
    for domain in ("reservoir", "pick_and_place", "powergen", "inventory"):
        for target in ("positive", "negative"):
            name, files = f"{domain}/{target}", pair(domain, target)
            if files[-1].exists():
                yield [name, *kept(name, solved, *files, "--policy", DOMAINS / domain / "policy.rddl")]


def grounded(files):
    task = read_pair(files).source
    paired = pair_tasks(task, task)
    return (
        ground_dynamics(paired.target),
        paired.target_reward,
        Objective("episode", task.discount, task.horizon),
    )


def solved_or_refused(case):
    """The row of a solved pair, or the seconds in which the search gave up."""
    dynamics, reward, objective = grounded(case.files)
    started = time.process_time()
    try:
        explore(dynamics, [reward], objective)
    except NotSymbolic:
        return time.process_time() - started
    (target_domain, instance), source_domain = case.files, fresh()
    source_domain.write_text(case.source_domain())
    return solved(source_domain, instance, "--target-domain", target_domain)


def competition_rows():
    cases = [each for case in PAIRS if case.is_discrete for each in (case._replace(instance=1), case)]
    named = {case.name.replace("-", " "): case for case in cases}
    return {name: kept(name, solved_or_refused, case) for name, case in named.items()}


def peer_horizons(files):
    from symbolic_peer import maximise

    return maximise(*files, PEER_SECONDS)


def our_value_iteration(files, horizon):
    """From the ground task, as for the peer. The search is included."""
    dynamics, reward, objective = grounded(files)
    started = time.process_time()
    value = explore(dynamics, [reward], replace(objective, horizon=horizon)).optimise(0).start_value
    return time.process_time() - started, value


def peer_rows():
    for name, files in PEER_TASKS.items():
        finished = kept(f"peer: {name}", peer_horizons, files)
        for horizon in (len(finished), len(finished) + 1):
            runs = [our_value_iteration(files, horizon) for _ in range(5)]
            ours = median(seconds for seconds, _ in runs)
            theirs, over = PEER_SECONDS, "over "
            if horizon == len(finished):
                (theirs, value), over = finished[-1], ""
                assert abs(runs[0][1] - value) < 1e-6 * (1 + abs(value))
            yield [
                name,
                horizon,
                f"{1000 * ours:.0f} ms",
                f"{over}{theirs:.3g} s",
                f"{over}{theirs / ours:,.0f}x",
            ]


if __name__ == "__main__":
    write_table("exact.md", "bundled", [HEADER, *bundled_rows()])
    results = competition_rows()
    fitting = [[name, *row] for name, row in results.items() if isinstance(row, list)]
    write_table("exact.md", "competition", [HEADER, *fitting])
    refused = [[name, f"{seconds:.2f} s"] for name, seconds in results.items() if isinstance(seconds, float)]
    write_table("exact.md", "refused", [["Task", "Refused after"], *refused])
    write_table(
        "exact.md", "peer", [["Task", "Horizon", "Ours", "pyRDDLGym-symbolic", "Ratio"], *peer_rows()]
    )
