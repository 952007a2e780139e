"""Time and memory as the input grows, on inputs that no default was tuned on."""

import itertools
import random
import time
from typing import NamedTuple

from common import COMMAND, DOCS, DOMAINS, as_arguments, fresh, timed, write_table

import rddl_transfer
from corpus import PROBLEMS
from engine_tasks import DISCOUNTED, Grounded
from helpers import write_policy, write_task
from rddl_transfer.sdp.bound import evaluate_reward
from rddl_transfer.sdp.budget import Budget
from rddl_transfer.views.figures import PALETTE, panels, png

DOMAIN, RULE = DOMAINS / "reservoir/domain.rddl", DOMAINS / "reservoir/policy.rddl"
CHANGE = ["--set", "LOW-PENALTY(t1)=0.25"]
SIZED = ("SysAdmin_MDP_ippc2011", "Wildfire_MDP_ippc2014", "Elevators_MDP_ippc2011")
WIDE = {"RAINFALL": 7.0, "OUTFLOW": 4.0}
# So few levels that the full reward stays symbolic up to three dams.
COARSE = {"RAINFALL": 20.0, "OUTFLOW": 10.0, "LOW": 40.0, "HIGH": 60.0}


class Point(NamedTuple):
    size: int
    seconds: float
    mebibytes: float
    guarantee: str = ""


def river(dams, values, horizon=20, discount=0.9):
    names, path = [f"t{number + 1}" for number in range(dams)], fresh().with_suffix(".rddl")
    facts = [f"FEEDS({up}, {down});" for up, down in itertools.pairwise(names)]
    facts += [f"{name}({dam}) = {value};" for name, value in values.items() for dam in names]
    path.write_text(
        f"non-fluents nf {{ domain = reservoir; objects {{ dam : {{{', '.join(names)}}}; }};"
        f" non-fluents {{ {' '.join(facts)} }}; }}\n"
        f"instance river {{ domain = reservoir; non-fluents = nf;"
        f" horizon = {horizon}; discount = {discount}; }}"
    )
    return DOMAIN, path


def tree(leaves, generator):
    if leaves == 1:
        return str(generator.randrange(4))
    test = f"water(@t{generator.choice([1, 2])}) <= {generator.randrange(100)}"
    return f"(if ({test}) then {tree(leaves // 2, generator)} else {tree(leaves - leaves // 2, generator)})"


def tree_policy(leaves):
    path = fresh().with_suffix(".rddl")
    path.write_text(
        "policy tree { pvariables { leaf : { derived-fluent, int }; }; cpfs {"
        f" leaf = {tree(leaves, random.Random(0))};"
        " release(?d) = if (?d == @t1) then leaf >= 2 else mod[leaf, 2] == 1; }; }"
    )
    return path


def switches(count):
    """Independent bools that each pay, and one action that reaches them all."""
    folder, names = fresh(), ", ".join(f"m{number}" for number in range(count))
    files = write_task(
        folder,
        "up(m) : { state-fluent, bool, default = true }; PAY(m) : { non-fluent, real, default = 1.0 };",
        "up'(?m) = if (up(?m)) then Bernoulli(0.9) else Bernoulli(0.1 + 0.3 * go);",
        "(sum_{?m : m} [PAY(?m) * up(?m)]) - go",
        types="m : object;",
        objects=f"m : {{{names}}};",
    )
    return *files, "--set", "PAY(m1)=2", "--policy", write_policy(folder, "go = ~up(@m0);")


def compiled(size, *arguments):
    folder = fresh()
    result = timed(*COMMAND, "compile", *arguments, "--no-cache", "-o", folder)
    return Point(
        size, result.cpu, result.mebibytes, rddl_transfer.load_artifact(folder).manifest["guarantee"]
    )


def instances(name):
    points = []
    for problem in (PROBLEMS[name].numbered(number) for number in (1, 10)):
        folder = fresh()
        artifact = rddl_transfer.compile(
            *problem.files, source_episodes=30, source_q="sampled", output=folder
        )
        change = as_arguments(problem.change(folder))
        size = len(artifact.simulator.STATE_FLUENTS)
        points.append(compiled(size, *problem.files, *change, "--policy", folder / "policy.rddl"))
    return points


def trained(episodes):
    artifact = rddl_transfer.compile(*river(2, WIDE), set=CHANGE[1:], policy=RULE, output=fresh())
    result = timed(*COMMAND, "train", artifact.path, "--episodes", episodes, "-o", fresh())
    return Point(episodes, result.cpu, result.mebibytes)


def growth():
    diff_against_full()
    series = {
        "compile: dams": [compiled(n, *river(n, WIDE), *CHANGE, "--policy", RULE) for n in (2, 3, 5, 10)],
        "compile: horizon": [
            compiled(h, *river(2, WIDE, h, 1.0), *CHANGE, "--policy", RULE) for h in (10, 30, 100, 300)
        ],
        "compile: leaves of the policy": [
            compiled(n, *river(2, WIDE), *CHANGE, "--policy", tree_policy(n)) for n in (4, 32, 256, 2048)
        ],
        "compile: horizon of an episode": [
            compiled(h, *river(2, WIDE, h, 1.0), *CHANGE, "--policy", RULE, "--objective", "episode")
            for h in (10, 30, 100, 300)
        ],
        "compile: independent bools": [compiled(n, *switches(n)) for n in (150, 1500, 10_000)],
        **{f"compile: {name.split('_')[0]} fluents": instances(name) for name in SIZED},
        "train: episodes": [trained(episodes) for episodes in (300, 3000)],
    }
    figure, axes = panels(len(series), columns=3, size=(3.6, 2.8))
    for panel, (title, points) in zip(axes, series.items()):
        sizes, seconds, mebibytes, _ = zip(*points)
        for own, values, label, colour in zip(
            (panel, panel.twinx()), (seconds, mebibytes), ("CPU seconds", "MiB"), PALETTE
        ):
            own.plot(list(map(str, sizes)), values, "o-", color=colour)
            own.set_ylim(0, 1.1 * max(values))
            own.set_ylabel(label, color=colour)
        panel.set_title(title)
    (DOCS / "images/growth.png").write_bytes(png(figure))
    rows = [
        [title, f"{p.size:,}", f"{p.seconds:.1f}", f"{p.mebibytes:.0f}", p.guarantee]
        for title, points in series.items()
        for p in points
    ]
    write_table(
        "performance.md", "growth", [["What grows", "Size", "CPU seconds", "Peak MiB", "Guarantee"], *rows]
    )


def evaluation(task, terms):
    """The CPU seconds and the cells of one symbolic evaluation, or None if it is over the budget."""
    started = time.process_time()
    value = evaluate_reward(terms, task.rules, DISCOUNTED, Budget())
    return None if value.sampled else (time.process_time() - started, sum(g.cells for g in value.groups))


def diff_against_full():
    costs = {"the diff reward": {}, "the full target reward": {}}
    for dams in (2, 3, 4, 5, 10):
        task = Grounded(river(dams, COARSE), RULE, CHANGE[1:])
        costs["the diff reward"][dams] = evaluation(task, task.diff)
        costs["the full target reward"][dams] = evaluation(task, task.terms)
    figure, (panel,) = panels(1, size=(6.0, 3.6))
    for (label, own), colour in zip(costs.items(), PALETTE):
        done = {dams: cost[0] for dams, cost in own.items() if cost}
        panel.semilogy(list(done), list(done.values()), "o-", color=colour, label=label)
        if len(done) < len(own):
            panel.annotate(
                "  with more dams: over the size budget", max(done.items()), color=colour, va="center"
            )
    panel.set(xlabel="dams", ylabel="CPU seconds of symbolic policy evaluation")
    panel.legend(frameon=False, loc="center right")
    (DOCS / "images/diff-cost.png").write_bytes(png(figure))
    rows = [
        [dams, *(f"{cost[0]:.3f} s, {cost[1]:,} cells" if cost else "over the size budget" for cost in both)]
        for dams, *both in zip(costs["the diff reward"], *(own.values() for own in costs.values()))
    ]
    write_table("performance.md", "diff-cost", [["Dams", "Diff reward", "Full target reward"], *rows])
