"""The paper's Figures 3 to 6, reward changes that no default was tuned on, and competition pairs.

It writes the tables and pictures of docs/results.md. Name sections to run only those. Finished runs are
kept in out/benchmarks/experiments; delete that folder to measure afresh.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from common import DOCS, OUT, pair, write_table
from scipy.stats import gmean

import rddl_transfer
from corpus import PROBLEMS
from hand_models import MODELS, solve
from rddl_transfer.runner.settings import METHODS
from rddl_transfer.runner.source_dqn import default_episodes
from rddl_transfer.views.curves import draw_curves
from rddl_transfer.views.figures import panels, png
from rddl_transfer.views.statistics import curves_of, interval

HORIZON = 20
BOUNDED, COMPARED = ("md-dqn", "md-dqn-plus"), ("dqn", "md-dqn", "md-dqn-plus")
UNSEEN = [
    ("reservoir", {"HIGH-PENALTY(t2)": 3.0}),
    ("reservoir", {"LOW(t1)": 55.0, "HIGH(t1)": 70.0}),
    ("reservoir", {"LOW(t2)": 30.0, "HIGH(t2)": 45.0, "LOW-PENALTY(t1)": 2.0}),
    ("powergen", {"FINE": 1.0}),
    ("powergen", {"PRICE": 0.3, "COST(p3)": 0.9}),
    ("powergen", {"COST(p1)": 1.2}),
    ("pick_and_place", {"PAY(far)": 3.0}),
    ("pick_and_place", {"PAY(near)": 0.2}),
    ("pick_and_place", {"LEFT(near)": 0.0, "RIGHT(near)": 1.0, "PAY(far)": -0.5}),
]
# md-dqn-plus's exploration was chosen with this pair in view, so it is not unseen.
HARD = [("pick_and_place", {"LEFT(far)": 6.0, "RIGHT(far)": 7.0, "PAY(near)": -0.5})]
COMPETITION = [
    ("SysAdmin_MDP_ippc2011", 1),
    ("GameOfLife_MDP_ippc2011", 1),
    ("Elevators_MDP_ippc2011", 1),
    ("SkillTeaching_MDP_ippc2011", 1),
    ("SysAdmin_MDP_ippc2011", 5),
    ("Wildfire_MDP_ippc2014", 3),
]


class Trial(NamedTuple):
    name: str
    files: list
    options: dict
    methods: tuple
    seeds: int = 10

    def run(self):
        folder = OUT / "experiments" / "".join(c if c.isalnum() or c == "." else "-" for c in self.name)
        if not (folder / "artifact").exists():
            rddl_transfer.compile(*self.files, output=folder / "artifact", **self.options)
        options = {"methods": self.methods, "seeds": self.seeds, "resume": True}
        return rddl_transfer.train(folder / "artifact", folder / "run", **options)


def run_all(trials):
    with ProcessPoolExecutor(2) as pool:
        return dict(zip(trials, pool.map(Trial.run, trials.values())))


def regrets(run, domain, changes):
    """For each method, each seed's mean normalised regret. Optimal and random returns are exact."""
    optimal, random = solve(domain, changes, run.artifact.simulator.ACTIONS).episode_returns(HORIZON)
    curves = curves_of(run).items()
    return {method: (optimal - curve.returns.mean(axis=1)) / (optimal - random) for method, curve in curves}


def shown(samples, style=".3f"):
    low, high = interval(samples)
    return f"{samples.mean():{style}} ± {(high - low) / 2:{style}}"


def write_regrets(name, by_pair):
    methods = list(next(iter(by_pair.values())))
    rows = [[label, *map(shown, own.values())] for label, own in by_pair.items()]
    # Evaluation noise can take a mean regret below 0, so the geometric mean counts at least 0.005.
    means = {m: gmean([max(own[m].mean(), 0.005) for own in by_pair.values()]) for m in methods}
    totals = [
        ["Geometric mean", *(f"{mean:.3f}" for mean in means.values())],
        ["Times less than `md-dqn`", *(f"{means['md-dqn'] / mean:.1f}" for mean in means.values())],
    ]
    write_table(
        "results.md",
        name,
        [["Pair", *(f"`{method}`" for method in methods)], *rows, *totals * (len(rows) > 1)],
    )


def write_figure(name, curves_by_title):
    figure, axes = panels(len(curves_by_title))
    for panel, (title, curves) in zip(axes, curves_by_title.items()):
        draw_curves(panel, curves, title)
    (DOCS / "images" / f"{name}.png").write_bytes(png(figure))


def transfer():
    keys = [(domain, target) for target in ("positive", "negative") for domain in MODELS]
    runs = run_all({key: Trial("/".join(key), pair(*key), {}, METHODS) for key in keys})
    for target in ("positive", "negative"):
        write_figure(target, {f"{domain}/{target}": curves_of(runs[domain, target]) for domain in MODELS})
    write_regrets("transfer", {f"{d}/{t}": regrets(runs[d, t], d, getattr(MODELS[d], t)) for d, t in keys})
    policies = {domain: runs[domain, "positive"].artifact.manifest["policy"] for domain in MODELS}
    rows = [
        [domain, p["leaves"], f"{p['fidelity']:.1%}", f"{p['teacher_return']:.3f}", f"{p['tree_return']:.3f}"]
        for domain, p in policies.items()
    ]
    write_table("results.md", "trees", [["Source task", "Leaves", "Fidelity", "Network", "Tree"], *rows])


def ablation(name, options_by_label):
    keys = [(domain, label) for domain in MODELS for label in options_by_label]
    runs = run_all({(d, k): Trial(f"{d} {k}", pair(d), options_by_label[k], BOUNDED) for d, k in keys})
    cells = [(method, domain) for method in BOUNDED for domain in MODELS]
    write_figure(
        name, {f"{m}, {d}": {k: curves_of(runs[d, k])[m] for k in options_by_label} for m, d in cells}
    )
    found = {(d, k): regrets(runs[d, k], d, MODELS[d].positive) for d, k in keys}
    rows = [[f"`{m}`", d, *(shown(found[d, k][m]) for k in options_by_label)] for m, d in cells]
    write_table("results.md", name, [["Method", "Domain", *options_by_label], *rows])


def horizon():
    ablation("horizon", {f"horizon {backups}": {"horizon": backups} for backups in (10, 20, 30)})


def source():
    full = default_episodes(HORIZON)
    ablation("source", {f"source at {p}%": {"source_episodes": full * p // 100} for p in (30, 50, 100)})


def changed(table, cases, seeds):
    labels = [f"{d}: " + ", ".join(f"{name}={value:g}" for name, value in c.items()) for d, c in cases]
    runs = run_all(
        {k: Trial(k, pair(d)[:2], {"set": c}, COMPARED, seeds) for k, (d, c) in zip(labels, cases)}
    )
    write_regrets(table, {label: regrets(runs[label], *case) for label, case in zip(labels, cases)})


def unseen():
    changed("unseen", UNSEEN, seeds=10)
    changed("hard", HARD, seeds=40)


def competition():
    trials = {}
    for name, number in COMPETITION:
        problem, label = PROBLEMS[name].numbered(number), f"{name.split('_')[0]} {number}"
        folder = OUT / "experiments" / label.replace(" ", "-")
        folder.mkdir(parents=True, exist_ok=True)
        trials[label] = Trial(label, problem.files, problem.change(folder), COMPARED, seeds=3)
    runs = run_all(trials)
    write_figure("competition", {label: curves_of(run) for label, run in runs.items()})
    rows = [["Pair", "Diff", "Fluents", "Guarantee", *(f"`{m}`" for m in COMPARED), "Rollouts"]]
    for label, run in runs.items():
        artifact, cost = run.artifact, run.results["md-dqn-plus"]
        changes = [f"`{c['non_fluent']}` {c['source']} to {c['target']}" for c in artifact.summary["changes"]]
        rows.append(
            [
                label,
                "".join(changes) or f"`{artifact.summary['reward']}`",
                len(artifact.simulator.STATE_FLUENTS),
                artifact.manifest["guarantee"],
                *(shown(np.mean(curve.returns, axis=1), ".1f") for curve in curves_of(run).values()),
                f"{cost['rollout_steps']:,} steps, {cost['rollout_seconds']:.0f} s"
                * (cost["rollout_steps"] > 0),
            ]
        )
    write_table("results.md", "competition", rows)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (transfer, horizon, source, unseen, competition)}
    for name in sys.argv[1:] or sections:
        sections[name]()
