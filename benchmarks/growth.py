"""Time and memory as the input grows, on inputs that no default was tuned on."""

import itertools
import random
from typing import NamedTuple

from common import COMMAND, DOCS, DOMAINS, as_arguments, fresh, timed, write_table

import rddl_transfer
from corpus import PROBLEMS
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


def compiled(size, *arguments):
    folder = fresh()
    result = timed(*COMMAND, "compile", *arguments, "--no-cache", "-o", folder)
    return Point(
        size, result.wall, result.mebibytes, rddl_transfer.load_artifact(folder).manifest["guarantee"]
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
    return Point(episodes, result.wall, result.mebibytes)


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
        **{f"compile: {name.split('_')[0]} fluents": instances(name) for name in SIZED},
        "train: episodes": [trained(episodes) for episodes in (300, 3000)],
    }
    figure, axes = panels(len(series), columns=4, size=(3.6, 2.8))
    for panel, (title, points) in zip(axes, series.items()):
        sizes, seconds, mebibytes, _ = zip(*points)
        for own, values, label, colour in zip(
            (panel, panel.twinx()), (seconds, mebibytes), ("seconds", "MiB"), PALETTE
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
        "performance.md", "growth", [["What grows", "Size", "Seconds", "Peak MiB", "Guarantee"], *rows]
    )


def evaluation(manifest, stage, part):
    """The seconds and the cells of one part's symbolic evaluation, or None if it is over the budget."""
    record = next(record for record in manifest["stages"] if record["name"] == stage)
    is_whole = all(term["guarantee"] == "proven" for term in manifest["terms"] if term["part"] == part)
    return (record["seconds"], record["cells"]) if is_whole else None


def diff_against_full():
    costs = {"the diff reward": {}, "the full target reward": {}}
    for dams in (2, 3, 4, 5, 10):
        files, options = river(dams, COARSE), {"policy": RULE, "cache": False}
        diff = rddl_transfer.compile(*files, set=CHANGE[1:], source_q="sampled", output=fresh(), **options)
        full = rddl_transfer.compile(
            diff.path / "target/domain.rddl", diff.path / "target/instance.rddl", output=fresh(), **options
        )
        costs["the diff reward"][dams] = evaluation(diff.manifest, "Q_d", "diff")
        costs["the full target reward"][dams] = evaluation(full.manifest, "Q_s", "source")
    figure, (panel,) = panels(1, size=(6.0, 3.6))
    for (label, own), colour in zip(costs.items(), PALETTE):
        done = {dams: cost[0] for dams, cost in own.items() if cost}
        panel.semilogy(list(done), list(done.values()), "o-", color=colour, label=label)
        if len(done) < len(own):
            panel.annotate(
                "  with more dams: over the size budget", max(done.items()), color=colour, va="center"
            )
    panel.set(xlabel="dams", ylabel="seconds of symbolic policy evaluation")
    panel.legend(frameon=False, loc="center right")
    (DOCS / "images/diff-cost.png").write_bytes(png(figure))
    rows = [
        [dams, *(f"{cost[0]:.3f} s, {cost[1]:,} cells" if cost else "over the size budget" for cost in both)]
        for dams, *both in zip(costs["the diff reward"], *(own.values() for own in costs.values()))
    ]
    write_table("performance.md", "diff-cost", [["Dams", "Diff reward", "Full target reward"], *rows])
