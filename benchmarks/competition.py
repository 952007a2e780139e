"""`solve` on the pairs of competition.csv, scored in pyRDDLGym. It writes the tables of docs/solver.md.

Each finished run is kept in out/benchmarks/competition/, and is not made again until its file is deleted.
"""

import argparse
import json
import runpy
import time

import numpy as np
from common import COMMAND, OUT, timed, write_table
from competition_pairs import PAIRS

import rddl_transfer
from rddl_transfer.simulation.comparison import Estimate
from rddl_transfer.simulation.reference import make_env

RESULTS = OUT / "competition"
STEPS, FEWEST_EPISODES, FIRST_SEED = 8000, 40, 10**6
OPTIONS = {"solve": [], "short": ["--effort", 0.2], "scratch": ["--scratch"]}
PEERS = {"ppo": "Stable-Baselines3 PPO", "jaxplan": "JaxPlan, reactive"}
PEER_PAIRS = ("AcademicAdvising-3", "GameOfLife-10", "SysAdmin-5", "Tamarisk-5", "Traffic-5", "Wildfire-5")
# The learner's settings were chosen on the discrete pairs with this instance number.
TUNED_INSTANCE = 10


def played(agent, env):
    """The mean return with its interval, and the median microseconds of a decision."""
    totals, decisions = [], []
    for episode in range(max(STEPS // env.horizon, FEWEST_EPISODES)):
        agent.reset()
        (seen, _), total = env.reset(seed=FIRST_SEED + episode), 0.0
        for step in range(env.horizon):
            started = time.perf_counter()
            action = agent.sample_action(seen)
            decisions.append(time.perf_counter() - started)
            seen, reward, terminated, truncated, _ = env.step(action)
            total += env.discount**step * reward
            if terminated or truncated:
                break
        totals.append(total)
    return {"return": Estimate.of(np.array(totals, float)), "decision": 1e6 * np.median(decisions)}


def reference(pair):
    return make_env(*(path.read_bytes() for path in pair.files), pair.name)


def ours(pair, run):
    folder = RESULTS / pair.name
    if run == "source":
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "source.rddl").write_text(pair.source_domain(), encoding="utf-8")
        domain, instance = pair.files
        command = ["compile", folder / "source.rddl", instance, "--target-domain", domain]
        command += ["--objective", "episode"]
    else:
        result(pair, "source")
        command = ["solve", folder / "source", *OPTIONS[run]]
    usage = timed(*COMMAND, *command, "-o", folder / run)
    solved = rddl_transfer.load_artifact(folder / run).manifest["solved"] or {}
    agent = runpy.run_path(str(folder / run / "policy.py"))["Agent"]()
    facts = {"cpu": usage.cpu, "mebibytes": usage.mebibytes, "method": solved.get("method")}
    return facts | played(agent, reference(pair))


def peer(pair, run):
    """It gets the CPU time of the whole `solve` command, for training alone."""
    seconds = result(pair, "solve")["cpu"]
    if run == "jaxplan":
        from jaxplan_peer import jaxplan_agent

        return played(*jaxplan_agent(*pair.files, seconds))
    from ppo_peer import ppo_agent

    simulator = rddl_transfer.load_artifact(RESULTS / pair.name / "source").simulator
    return played(ppo_agent(simulator, seconds), reference(pair))


def stored(pair, run):
    path = RESULTS / f"{pair.name}.{run}.json"
    return json.loads(path.read_text()) if path.exists() else None


def result(pair, run):
    if not stored(pair, run):
        found = peer(pair, run) if run in PEERS else ours(pair, run)
        (RESULTS / f"{pair.name}.{run}.json").write_text(json.dumps(found))
        print(pair.name, run, shown(pair, run), found, flush=True)
    return stored(pair, run)


def is_wanted(pair, run):
    """An exact solver gives the same policy from any start."""
    if run in PEERS:
        return pair.name in PEER_PAIRS
    return run == "solve" or (pair.is_discrete and result(pair, "solve")["method"] == "learned")


def score(pair, run):
    return pair.score(stored(pair, run)["return"][0])


def shown(pair, run):
    if not stored(pair, run):
        return "not run"
    mean, _, high = map(pair.score, stored(pair, run)["return"])
    return f"{mean:.2f} ± {high - mean:.2f}"


def solve_rows(pairs):
    rows = [["Pair", "Method", "Source policy", "Solved", "Source, s", "`solve`, s", "MiB", "Decision, µs"]]
    for pair in pairs:
        source, solved = stored(pair, "source"), stored(pair, "solve")
        costs = (
            source["cpu"],
            solved["cpu"],
            max(source["mebibytes"], solved["mebibytes"]),
            solved["decision"],
        )
        scores = f"{score(pair, 'source'):.2f}", shown(pair, "solve")
        rows.append([pair.name, solved["method"], *scores, *(f"{cost:.0f}" for cost in costs)])
    return rows


def summary_rows(groups):
    rows = [["Pairs", "Count", "Source policy, mean", "Solved, mean", "Solved, lowest"]]
    for name, pairs in groups.items():
        if pairs:
            before, after = ([score(pair, run) for pair in pairs] for run in ("source", "solve"))
            rows.append(
                [name, len(pairs), *(f"{x:.2f}" for x in (np.mean(before), np.mean(after), min(after)))]
            )
    return rows


def compared_rows(titles, average):
    """The six pairs for the peers, and any other that has all of these runs. Only whole rows are averaged."""
    whole = [pair for pair in PAIRS if all(stored(pair, run) for run in titles)]
    pairs = [pair for pair in PAIRS if pair in whole or pair.name in PEER_PAIRS]
    rows = [["Pair", *titles.values()], *([p.name, *(shown(p, run) for run in titles)] for p in pairs)]
    if whole:
        averages = [f"{average([score(pair, run) for pair in whole]):.2f}" for run in titles]
        rows.append([f"{average.__name__.title()} of {len(whole)}", *averages])
    return rows


def write_tables():
    done = [pair for pair in PAIRS if stored(pair, "solve")]
    discrete, real = [p for p in done if p.is_discrete], [p for p in done if not p.is_discrete]
    learned = [pair for pair in discrete if stored(pair, "solve")["method"] == "learned"]
    tuned = [pair for pair in learned if pair.instance == TUNED_INSTANCE]
    groups = {
        "held-out": [pair for pair in learned if pair not in tuned],
        "tuned": tuned,
        "exact": [pair for pair in discrete if pair not in learned],
    }
    for name, pairs in groups.items():
        write_table("solver.md", name, solve_rows(pairs))
    titles = ("Discrete, learned, held out", "Discrete, learned, tuned on", "Discrete, exact")
    summary = {"**All discrete**": discrete, **dict(zip(titles, groups.values())), "Real actions": real}
    write_table("solver.md", "summary", summary_rows(summary))
    transfer = {
        "source": "Source policy",
        "short": "`--effort 0.2`",
        "scratch": "`--scratch`",
        "solve": "`solve`",
    }
    write_table("solver.md", "transfer", compared_rows(transfer, np.median))
    write_table("solver.md", "peers", compared_rows({"solve": "`solve`"} | PEERS, np.mean))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="*", default=[""], help="beginnings of names, such as SysAdmin-5")
    parser.add_argument("--runs", default=",".join([*OPTIONS, *PEERS]), help="some of %(default)s")
    arguments = parser.parse_args()
    for run in filter(None, arguments.runs.split(",")):
        for pair in PAIRS:
            if pair.name.startswith(tuple(arguments.pairs)) and is_wanted(pair, run):
                result(pair, run)
    write_tables()
