"""How long each command takes as a process, on a small task and a large one."""

import sys

from common import COMMAND, fresh, pair, timed, write_table

from corpus import PROBLEMS

LOAD = """import runpy, sys
module = runpy.run_path(sys.argv[1])
module["lower_bound"]([[0] * len(module["STATE_FLUENTS"])], [0])"""


def measure(files, first, second):
    folder = fresh()
    artifact, run = folder / "artifact", folder / "run"
    training = ["--method", "md-dqn-plus", "--seeds", 5, "--episodes", 300]
    commands = {
        "`--help`": ["--help"],
        "`diff`": ["diff", *files, "--set", first, "-o", folder / "diff"],
        "`compile`, training the source policy": ["compile", *files, "--set", first, "-o", artifact],
        "`compile`, a second target": ["compile", *files, "--set", second, "-o", folder / "second"],
        "`inspect`": ["inspect", artifact],
        "`inspect --html`": ["inspect", artifact, "--html", folder / "inspect.html"],
        "`verify`": ["verify", artifact],
        "`train`, 5 seeds of 300 episodes": ["train", artifact, "-o", run, *training],
        "`compile`, extracting a tree from that run": [
            "compile",
            *files,
            "--policy",
            run,
            "-o",
            folder / "tree",
        ],
        "`report`": ["report", run],
        "`report --html`": ["report", run, "--html", folder / "report.html"],
    }
    cache = ["env", f"RDDL_TRANSFER_CACHE={folder / 'cache'}"]
    results = {label: timed(*cache, *COMMAND, *arguments) for label, arguments in commands.items()}
    results["Importing `lower_bound.py`, and one value"] = timed(
        sys.executable, "-c", LOAD, artifact / "lower_bound.py"
    )
    return {label: f"{result.wall:.2f} s, {result.mebibytes:.0f} MiB" for label, result in results.items()}


def waits():
    small = measure(pair("reservoir")[:2], "LOW-PENALTY(t1)=0.5", "HIGH(t1)=70")
    large = measure(
        PROBLEMS["SysAdmin_MDP_ippc2011"].numbered(10).files, "REBOOT-PENALTY=2", "REBOOT-PENALTY=0.1"
    )
    header = ["Command", "reservoir (2 fluents, proven)", "SysAdmin 10 (50 fluents, sampled)"]
    write_table(
        "performance.md", "waits", [header, *([label, small[label], large[label]] for label in small)]
    )
