"""The generated files of a run: its policy.py, and md-dqn-plus's fitted prior."""

from __future__ import annotations

import itertools
import math
import time
from dataclasses import replace

import numpy as np

from rddl_transfer.emit.modules import Bounds, lower_bound_source, policy_source
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.runner.runs.bundle import Bundle, FittedPrior
from rddl_transfer.runner.runs.folder import Run
from rddl_transfer.runner.runs.judging import JUDGING_SEED, LEAD_CHOOSING, Judge
from rddl_transfer.runner.runs.trained import Candidate
from rddl_transfer.runner.runs.verdicts import AGENTS, judged, read_verdicts
from rddl_transfer.runtime.bound import Greatest, Sum
from rddl_transfer.runtime.parts import Part
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.simulation.comparison import default_episodes, paired_returns
from rddl_transfer.store.artifact import POLICY
from rddl_transfer.store.folders import Files, json_text, write_file
from rddl_transfer.store.journal import sha256

# The source action's possible leads over a fitted prior, in scaled units. No fit's error reaches the first.
LEADS = (1e6, 0.3, 0.1, 0.03, 0.0)
LEAD_EPISODES = 256


def fitted_prior(
    bundle: Bundle, dynamics: Dynamics, source: Policy, values: Part, model_steps: int, started: float
) -> FittedPrior:
    """A fit's errors can outweigh small gains, so the source action gets the lead that does best."""
    problem = bundle.problem()
    estimate = Greatest([Sum([values])])
    bounds = Bounds(source, estimate, estimate, "estimated", math.inf)
    description = "Fitted values of the source policy in the target task. They are no bound."
    module = lower_bound_source(bounds, dynamics, problem.objective, [description]).encode()
    prior = FittedPrior(module, 0.0, model_steps, 0.0)
    actors = [Candidate(bundle._replace(fitted=replace(prior, lead=lead)), "greedy") for lead in LEADS]
    episodes = min(LEAD_EPISODES, default_episodes(problem.simulator))
    means = paired_returns(problem.simulator, actors, [JUDGING_SEED, LEAD_CHOOSING], episodes).mean(axis=1)
    return replace(
        prior,
        lead=LEADS[np.nan_to_num(means, nan=-np.inf).argmax()],
        model_steps=model_steps + len(LEADS) * episodes * problem.simulator.HORIZON,
        seconds=time.perf_counter() - started,
    )


def agent_files(judge: Judge, dynamics: Dynamics, finished: Run | None = None) -> Files:
    """policy.py and agents.json. Before a run is finished they hold the better of its references."""
    best, verdicts = judged(judge, finished)
    text = policy_source(best.policy, dynamics, best.problem.objective)
    return {POLICY: text, AGENTS: json_text(verdicts | {"policy_sha256": sha256(text)})}


def write_agent_files(run: Run, files: Files) -> None:
    """A policy.py that the user has edited is kept beside the new one."""
    verdicts = read_verdicts(run)
    ours = {sha256(files[POLICY]), verdicts and verdicts["policy_sha256"]}
    if (run.path / POLICY).exists() and sha256(run.read(POLICY)) not in ours:
        names = itertools.chain(["policy.kept.py"], (f"policy.kept-{n}.py" for n in itertools.count(2)))
        write_file(
            next(run.path / name for name in names if not (run.path / name).exists()), run.read(POLICY)
        )
    for name, text in files.items():
        write_file(run.path / name, text)
