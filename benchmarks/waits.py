"""How long each command, API call and generated function takes, on a small task and two large ones."""

import pickle
import sys
import time
from typing import NamedTuple

from common import COMMAND, fresh, pair, timed, write_table

# isort: split
import numpy as np

import rddl_transfer
from corpus import PROBLEMS

LOAD = """import runpy, sys
module = runpy.run_path(sys.argv[1])
state = [[0] * len(module["STATE_FLUENTS"])]
module["lower_bound"](state, module["source_action"](state))"""
# The solver's time follows its effort, so a small one shows what else these commands wait for.
EFFORT = ["--effort", 0.1]
BATCH, LEAST_SECONDS = 1024, 0.2


class Task(NamedTuple):
    title: str
    files: tuple
    # A non-fluent of the reward, and two values for it.
    name: str
    values: tuple
    can_train: bool = True


TASKS = [
    Task("reservoir (2 fluents)", pair("reservoir")[:2], "LOW-PENALTY(t1)", (0.5, 3)),
    Task(
        "SysAdmin 10 (50 fluents)",
        PROBLEMS["SysAdmin_MDP_ippc2011"].numbered(10).files,
        "REBOOT-PENALTY",
        (2, 0.1),
    ),
    Task(
        "PowerGen 3 (real actions)",
        PROBLEMS["PowerGen_ippc2023"].numbered(3).files,
        "INCOME-PER-UNIT",
        (4, 12),
        can_train=False,
    ),
]


def commands(task, folder):
    """In order, since each reads what an earlier one wrote."""
    artifact, solved, run = folder / "artifact", folder / "solved", folder / "run"
    first, second = ([*task.files, "--set", f"{task.name}={value}"] for value in task.values)
    vary = f"{task.name}={task.values[0]},{task.values[1]}"
    found = {
        "`--help`": ["--help"],
        "`diff`": ["diff", *first, "-o", folder / "diff"],
        "`compile`, solving for the source policy": ["compile", *first, "-o", artifact],
        "`compile`, a second target": ["compile", *second, "-o", folder / "second"],
        "`solve --effort 0.1`": ["solve", artifact, "-o", solved, *EFFORT],
        "`sweep --effort 0.1`, two values": [
            "sweep", *task.files, "--vary", vary, "--policy", artifact, "-o", folder / "sweep", *EFFORT
        ],
        "`inspect`": ["inspect", artifact],
        "`inspect --html`": ["inspect", artifact, "--html", folder / "artifact.html"],
        "`inspect --html`, solved": ["inspect", solved, "--html", folder / "solved.html"],
        "`verify`": ["verify", artifact],
        "`verify`, solved": ["verify", solved],
        "`evaluate`, solved": ["evaluate", solved],
        "`evaluate --simulator pyrddlgym`": ["evaluate", solved, "--simulator", "pyrddlgym"],
    }  # fmt: skip
    on_runs = {
        "`train`, 5 seeds of 300 episodes": ["train", artifact, "-o", run, "--seeds", 5, "--episodes", 300],
        "`compile`, from that run": ["compile", *first, "--policy", run, "-o", folder / "from-run"],
        "`evaluate`, that run": ["evaluate", run],
        "`report`": ["report", run],
        "`report --html`": ["report", run, "--html", folder / "report.html"],
    }
    return found | on_runs if task.can_train else found


def process_times(task, folder):
    cache = ["env", f"RDDL_TRANSFER_CACHE={folder / 'cache'}"]
    results = {label: timed(*cache, *COMMAND, *words) for label, words in commands(task, folder).items()}
    results["Importing `lower_bound.py`, and one value"] = timed(
        sys.executable, "-c", LOAD, folder / "artifact" / "lower_bound.py"
    )
    return {label: f"{result.cpu:.2f} s, {result.mebibytes:.0f} MiB" for label, result in results.items()}


def calls(folder):
    """For each label, a function and the number of rows that it handles."""
    solved = rddl_transfer.load_artifact(folder)
    bound, simulator, generator = solved.bound, solved.simulator, np.random.default_rng(0)
    states = np.resize(solved.arrays("survey.npz")["states"], (BATCH, len(simulator.START)))
    actions, observation = bound.source_action(states), simulator.decode(states[0])
    agent, env = solved.policy.Agent(), solved.gymnasium_env()
    batched = {
        "step": lambda n: simulator.step(states[:n], actions[:n], generator),
        "legal_actions": lambda n: simulator.legal_actions(states[:n], actions[:n]),
        "encode": lambda n: simulator.encode([observation] * n),
        "act": lambda n: solved.policy.act(states[:n]),
        "lower_bound": lambda n: bound.lower_bound(states[:n], actions[:n]),
        "upper_bound": lambda n: bound.upper_bound(states[:n], actions[:n]),
        "source_q": lambda n: bound.source_q(states[:n], actions[:n]),
    }
    dear = {"lower_bound": bound.MOST_ROLLOUT_STEPS, "source_q": bound.SOURCE_IS_SAMPLED}
    found = {}
    for name, function in batched.items():
        size = 8 if dear.get(name) else BATCH
        found[f"`{name}`, one state"] = (lambda function=function: function(1), 1)
        found[f"`{name}`, each state of a batch"] = (
            lambda function=function, size=size: function(size),
            size,
        )
    singles = {
        "`Agent.sample_action`": lambda: agent.sample_action(observation),
        "Gymnasium `reset` and `step`": lambda: (env.reset(), env.step(actions[0])),
        "Pickling the environment, and back": lambda: pickle.loads(pickle.dumps(env)),
        "`load_artifact`": lambda: rddl_transfer.load_artifact(folder),
        "`load_agent`": lambda: rddl_transfer.load_agent(folder),
        "`pyrddlgym_env()`": solved.pyrddlgym_env,
        "`inspect`": lambda: rddl_transfer.inspect(folder),
    }
    return found | {label: (function, 1) for label, function in singles.items()}


def call_time(function, rows):
    """CPU time for each row, after a first call that pays for imports and unpacking."""
    function()
    started, count = time.process_time(), 0
    while (elapsed := time.process_time() - started) < LEAST_SECONDS:
        function()
        count += rows
    seconds = elapsed / count
    return f"{seconds * 1e6:.3g} µs" if seconds < 0.9995e-3 else f"{seconds * 1e3:,.1f} ms"


def waits():
    processes, functions = [], []
    for task in TASKS:
        folder = fresh()
        processes.append(process_times(task, folder))
        functions.append({label: call_time(*call) for label, call in calls(folder / "solved").items()})
    for name, title, columns in (
        ("waits", "Command", processes),
        ("calls", "On the solved artifact", functions),
    ):
        rows = [[label, *(column.get(label, "n/a") for column in columns)] for label in columns[0]]
        write_table("performance.md", name, [[title, *(task.title for task in TASKS)], *rows])
