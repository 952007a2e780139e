"""agents.json: what the judge found. Reading it runs no generated code."""

from __future__ import annotations

import math
from typing import Any

from rddl_transfer.runner.runs.folder import FORMAT_VERSION, Run
from rddl_transfer.runner.runs.judging import Judge
from rddl_transfer.runner.runs.trained import Candidate, Trained, load_trained
from rddl_transfer.runner.runs.weights import TRAINED_KINDS
from rddl_transfer.runner.settings import PLUS
from rddl_transfer.store.folders import header, read_json

AGENTS = "agents.json"
# A return that is not finite is stored as null.
RETURN_SHAPE = (None, {"mean": float, "low": float, "high": float})
AGENT_SHAPE = {
    "kind": {"source", "greedy", *TRAINED_KINDS},
    "method": (str, None),
    "seed": (int, None),
    "return": RETURN_SHAPE,
}
AGENTS_SHAPE = {
    # The length of the run that was judged, or null before it has finished.
    "episodes": (int, None),
    "references": {str: RETURN_SHAPE},
    # For each seed of md-dqn-plus.
    "kept": [AGENT_SHAPE],
    "best": AGENT_SHAPE,
    "policy_sha256": str,
}

Verdicts = dict[str, Any]


def read_verdicts(run: Run) -> Verdicts | None:
    """None for a run of version 1, unless it has been resumed since."""
    path = run.path / AGENTS
    if run.begun_in_version == 1 and not path.exists():
        return None
    return read_json(path, "run", FORMAT_VERSION, AGENTS_SHAPE)


def judged(judge: Judge, finished: Run | None) -> tuple[Candidate, Verdicts]:
    """The best agent, and the record of all. Before a run is finished, that is the incumbent."""
    best, kept = judge.incumbent, []
    if finished:
        plan = finished.plan
        finals = (
            load_trained(finished, method, seed) for method in plan.methods for seed in range(plan.seeds)
        )
        contenders = [judge.contender(final) for final in finals]
        kept = [judge.winner([contender]) for contender in contenders if contender.name == PLUS]
        best = judge.winner(contenders)
    return best, {
        **header("run", FORMAT_VERSION),
        "episodes": finished.plan.episodes if finished else None,
        "references": {name: _return(judge, reference) for name, reference in judge.references.items()},
        "kept": [_agent(judge, candidate) for candidate in kept],
        "best": _agent(judge, best),
    }


def _agent(judge: Judge, candidate: Candidate) -> dict[str, Any]:
    method, seed = (candidate.name, candidate.seed) if isinstance(candidate, Trained) else (None, None)
    return {"kind": candidate.kind, "method": method, "seed": seed, "return": _return(judge, candidate)}


def _return(judge: Judge, candidate: Candidate) -> dict[str, float] | None:
    estimate = judge.estimate(candidate)
    return estimate._asdict() if all(map(math.isfinite, estimate)) else None
