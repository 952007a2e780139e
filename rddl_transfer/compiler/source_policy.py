"""Whatever the user gives as a source policy, or nothing at all, to RDDL rules.

Torch and scikit-learn are slow to load, so they are imported only on the paths that need them.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rddl_transfer.emit.modules import simulator_source
from rddl_transfer.errors import InputError, Source
from rddl_transfer.language.files import File
from rddl_transfer.language.parser import parse
from rddl_transfer.model.diff import Pair
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.policy.callables import scores_of_callable
from rddl_transfer.policy.rules import Policy, read_rules
from rddl_transfer.policy.stored_network import outputs
from rddl_transfer.policy.writing import tree_text
from rddl_transfer.policy.xadd_files import xadd_policy_text
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.simulation.scales import measure_scales
from rddl_transfer.store.artifact import sha256
from rddl_transfer.store.cache import cached
from rddl_transfer.store.folders import Arrays
from rddl_transfer.store.modules import load_module

PolicySpec = str | os.PathLike[str] | Callable[..., Any] | None


class SourcePolicy(NamedTuple):
    policy: Policy
    report: dict[str, Any]
    network: Arrays | None = None
    is_cached: bool = False


def obtain_policy(
    spec: PolicySpec, pair: Pair, dynamics: Dynamics, discount: float, episodes: int | None, use_cache: bool
) -> SourcePolicy:
    if episodes and spec is not None:
        raise InputError("--source-episodes trains a source policy, so it cannot go with --policy")
    path = Path(spec) if isinstance(spec, str | os.PathLike) else None
    if path and path.suffix.lower() == ".json":
        return SourcePolicy(_from_text(xadd_policy_text(path, dynamics), pair, dynamics), {"kind": "xadd"})
    if path and not path.is_dir() and path.suffix.lower() not in (".zip", ".npz"):
        return SourcePolicy(read_rules(File.read(path), pair.source.task, dynamics), {"kind": "rddl"})
    code = simulator_source(
        _with_source_start(dynamics, pair),
        pair.source_reward,
        Objective("discounted", discount, pair.source.task.horizon),
    )
    simulator = load_module(code, "simulator.py")
    if spec is None:
        key = f"source policy {episodes} {sha256(code)} {_names(dynamics)}"
        arrays, found = cached(key, lambda: _train(simulator, dynamics, episodes), enabled=use_cache)
    else:
        arrays, found = _imitate(path or spec, simulator, dynamics), False
    policy = _from_text(str(arrays.pop("text")), pair, dynamics)
    report = json.loads(str(arrays.pop("report")))
    return SourcePolicy(policy, report, arrays or None, found)


def _with_source_start(dynamics: Dynamics, pair: Pair) -> Dynamics:
    source = pair.source
    start = tuple(
        float(source.constant(source.task.value(*fluent.payload)).payload) for fluent in dynamics.states
    )
    return replace(dynamics, task=source.task, start=start)


def _names(dynamics: Dynamics) -> str:
    """All else that the text of a tree depends on."""
    task = dynamics.task
    return repr((task.objects, [definition.members is None for definition in task.domain.types]))


def _from_text(text: str, pair: Pair, dynamics: Dynamics) -> Policy:
    source = Source("policy.rddl", text)
    return read_rules(File(source, parse(source)), pair.source.task, dynamics)


def _train(simulator: Any, dynamics: Dynamics, episodes: int | None) -> Arrays:
    from rddl_transfer.runner.source_dqn import train_dqn

    network, episodes = train_dqn(simulator, episodes)
    report = {"kind": "trained", "episodes": episodes}
    return network | _extract(simulator, dynamics, lambda states: outputs(network, states), report)


def _imitate(teacher: Any, simulator: Any, dynamics: Dynamics) -> Arrays:
    if not isinstance(teacher, Path):
        return _extract(simulator, dynamics, scores_of_callable(teacher, simulator), {"kind": "callable"})
    if teacher.suffix.lower() == ".zip":
        from rddl_transfer.policy.sb3 import read_sb3_network

        network = read_sb3_network(teacher, simulator)
        return network | _extract(
            simulator, dynamics, lambda states: outputs(network, states), {"kind": "sb3"}
        )
    from rddl_transfer.runner.runs.trained import read_run

    trained = read_run(teacher)
    theirs = trained.simulator
    if (theirs.STATE_FLUENTS, theirs.ACTIONS) != (simulator.STATE_FLUENTS, simulator.ACTIONS):
        raise InputError(f"{teacher}: this run is for another task: its state fluents or actions differ")
    report = {"kind": "run", "method": trained.name, "seed": trained.seed}
    return (trained.plain_network() or {}) | _extract(simulator, dynamics, trained.q_values, report)


def _extract(
    simulator: Any, dynamics: Dynamics, scores: Callable[[np.ndarray], np.ndarray], report: dict[str, Any]
) -> Arrays:
    from rddl_transfer.policy.extraction import extract_tree

    tree, measured = extract_tree(simulator, measure_scales(simulator), scores)
    return {"text": np.array(tree_text(tree, dynamics)), "report": np.array(json.dumps(report | measured))}
