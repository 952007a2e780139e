"""The paper's Figures 3 to 6 with controls, and reward changes that no default was tuned on.

It writes the tables and pictures of docs/results.md. Name sections to run only those. Finished runs are
kept in out/benchmarks/experiments; delete that folder to measure afresh.
"""

import sys
from typing import NamedTuple

import numpy as np
from common import DOCS, OUT, pair, write_table
from scipy.stats import gmean

import rddl_transfer
from hand_models import MODELS, solve
from rddl_transfer.runner.learning.learner import Learner, one_thread
from rddl_transfer.runner.methods.exploration import CountedExploration
from rddl_transfer.runner.settings import METHODS
from rddl_transfer.runner.source_dqn import default_episodes
from rddl_transfer.simulation.comparison import Estimate
from rddl_transfer.views.curves import draw_curves
from rddl_transfer.views.figures import panels, png
from rddl_transfer.views.statistics import Curve, curves_of, references_of

HORIZON, SEEDS = 20, 10
# When a sparse reward is first found varies widely, so those pairs need more seeds.
MOVED_SEEDS = 32
EXPLORING_DQN = "dqn + counts"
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
    ("pick_and_place", {"BOTTOM(near)": 5.0, "TOP(near)": 7.0, "PAY(far)": -0.5}),
]
# md-dqn-plus's exploration was chosen with these pairs in view, so they are not unseen.
MOVED = [
    ("pick_and_place", {"LEFT(near)": 0.0, "RIGHT(near)": 1.0, "PAY(far)": -0.5}),
    ("pick_and_place", {"LEFT(far)": 6.0, "RIGHT(far)": 7.0, "PAY(near)": -0.5}),
    (
        "pick_and_place",
        {"LEFT(far)": 4.0, "RIGHT(far)": 5.0, "TOP(far)": 6.0, "PAY(near)": 0.1, "PAY(far)": 2.0},
    ),
]


class Trial(NamedTuple):
    name: str
    files: list
    options: dict
    methods: tuple
    seeds: int = SEEDS

    def run(self):
        """The source policy comes by the paper's route: DQN, and then a tree."""
        folder = OUT / "experiments" / "".join(c if c.isalnum() or c == "." else "-" for c in self.name)
        if not (folder / "artifact").exists():
            options = {"source_episodes": default_episodes(HORIZON)} | self.options
            rddl_transfer.compile(*self.files, output=folder / "artifact", **options)
        options = {"methods": self.methods, "seeds": self.seeds, "resume": True}
        return rddl_transfer.train(folder / "artifact", folder / "run", **options)


def run_all(trials):
    return {key: trial.run() for key, trial in trials.items()}


def exploring_dqn(run):
    """The curves of dqn with md-dqn-plus's exploration. It is no method of `train`, so it is run here."""
    path, plan = run.path.with_name("exploring-dqn.npy"), run.plan
    if not path.exists():
        learner = Learner(
            CountedExploration(run.bundle.problem()), plan.settings, range(plan.seeds), plan.episodes
        )
        with one_thread():
            while not learner.is_finished:
                learner.advance(1000)
        np.save(path, sorted(learner.curves.rows))
    _, episodes, _, returns, errors = np.load(path).T.reshape(5, plan.seeds, -1)
    return Curve(episodes[0], returns, errors)


def with_control(run):
    return curves_of(run) | {EXPLORING_DQN: exploring_dqn(run)}


def regrets(run, domain, changes, curves):
    """The mean normalised regret of each reference and curve. Optimal and random returns are exact."""
    optimal, random = solve(domain, changes, run.artifact.simulator.ACTIONS).episode_returns(HORIZON)
    returns = references_of(run) | {method: curve.area() for method, curve in curves.items()}
    return {
        name: Estimate(*((optimal - value) / (optimal - random) for value in (mean, high, low)))
        for name, (mean, low, high) in returns.items()
    }


def shown(regret):
    mean = f"{round(regret.mean, 3) + 0.0:.3f}"
    return mean if regret.high - regret.mean < 0.0005 else f"{mean} ± {regret.high - regret.mean:.3f}"


def write_regrets(name, by_pair):
    columns = list(next(iter(by_pair.values())))
    titles = [column.title() if column in ("source", "greedy") else f"`{column}`" for column in columns]
    rows = [[label, *map(shown, own.values())] for label, own in by_pair.items()]
    # Evaluation noise can take a mean regret below 0, so the geometric mean counts at least 0.005.
    means = {c: gmean([max(own[c].mean, 0.005) for own in by_pair.values()]) for c in columns}
    totals = [
        ["Geometric mean", *(f"{mean:.3f}" for mean in means.values())],
        ["Times less than `md-dqn`", *(f"{means['md-dqn'] / mean:.1f}" for mean in means.values())],
    ]
    write_table("results.md", name, [["Pair", *titles], *rows, *totals])


def write_figure(name, curves_by_title, references_by_title=None):
    figure, axes = panels(len(curves_by_title))
    for panel, (title, curves) in zip(axes, curves_by_title.items()):
        draw_curves(panel, curves, title, (references_by_title or {}).get(title))
    (DOCS / "images" / f"{name}.png").write_bytes(png(figure))


def transfer():
    keys = [(domain, target) for target in ("positive", "negative") for domain in MODELS]
    runs = run_all({key: Trial("/".join(key), pair(*key), {}, METHODS) for key in keys})
    for target in ("positive", "negative"):
        titled = {f"{domain}/{target}": runs[domain, target] for domain in MODELS}
        curves = {title: curves_of(run) for title, run in titled.items()}
        write_figure(target, curves, {title: references_of(run) for title, run in titled.items()})
    found = {
        f"{d}/{t}": regrets(run, d, getattr(MODELS[d], t), with_control(run)) for (d, t), run in runs.items()
    }
    write_regrets("transfer", found)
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
    found = {(d, k): regrets(runs[d, k], d, MODELS[d].positive, curves_of(runs[d, k])) for d, k in keys}
    rows = [[f"`{m}`", d, *(shown(found[d, k][m]) for k in options_by_label)] for m, d in cells]
    write_table("results.md", name, [["Method", "Domain", *options_by_label], *rows])


def horizon():
    ablation("horizon", {f"horizon {backups}": {"horizon": backups} for backups in (10, 20, 30)})


def source():
    full = default_episodes(HORIZON)
    ablation("source", {f"source at {p}%": {"source_episodes": full * p // 100} for p in (30, 50, 100)})


def changed(table, cases, seeds=SEEDS):
    labelled = {
        f"{d}: " + ", ".join(f"{name}={value:g}" for name, value in c.items()): (d, c) for d, c in cases
    }
    runs = run_all({k: Trial(k, pair(d)[:2], {"set": c}, COMPARED, seeds) for k, (d, c) in labelled.items()})
    write_regrets(table, {k: regrets(run, *labelled[k], with_control(run)) for k, run in runs.items()})


def unseen():
    changed("unseen", UNSEEN)


def moved():
    changed("moved", MOVED, MOVED_SEEDS)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (transfer, moved, unseen, horizon, source)}
    for name in sys.argv[1:] or sections:
        sections[name]()
