"""The stages from RDDL files to a whole artifact."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from numbers import Real
from pathlib import Path
from typing import Any

from rddl_transfer.codegen.probing import check_running
from rddl_transfer.compiler.diffing import Paired, diff_files, read_and_pair
from rddl_transfer.compiler.sampling import sampled_values
from rddl_transfer.compiler.source_policy import PolicySpec, SourcePolicy, obtain_policy
from rddl_transfer.compiler.source_value import source_and_diff
from rddl_transfer.compiler.stages import Stages
from rddl_transfer.emit.modules import Bounds, lower_bound_source, policy_source, simulator_source
from rddl_transfer.errors import InputError, LimitError, check_number, unknown
from rddl_transfer.model.diff import Pair
from rddl_transfer.model.dynamics import Dynamics, ground_dynamics
from rddl_transfer.model.expr import TRUE
from rddl_transfer.policy.rules import FALLBACK
from rddl_transfer.policy.stored_network import q_network
from rddl_transfer.runtime.bound import Greatest, Sum
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.sdp.bound import RewardValue, TermGroup, summed
from rddl_transfer.sdp.budget import Budget
from rddl_transfer.simulation.scales import measure_scales
from rddl_transfer.store.artifact import FORMAT_VERSION, MANIFEST, NETWORK, SURVEY, sha256
from rddl_transfer.store.folders import Files, header, json_text, npz_bytes
from rddl_transfer.store.modules import load_module
from rddl_transfer.xadd.axes import is_bounded

SOURCE_Q = ("auto", "symbolic", "sampled", "network")
LONGEST_DESCRIPTION = 160
DESCRIBED_TERMS = 8


@dataclass(frozen=True)
class Options:
    horizon: int | None = None
    discount: float | None = None
    source_q: str = "auto"
    source_episodes: int | None = None
    cache: bool = True

    def __post_init__(self) -> None:
        if self.source_q not in SOURCE_Q:
            raise unknown("--source-q", self.source_q, SOURCE_Q)
        for name in ("horizon", "source_episodes"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 1, 10**9, whole=True)
        if self.discount is not None and not (
            isinstance(self.discount, Real) and 0 <= float(self.discount) < 1
        ):
            raise InputError(f"the discount must be at least 0 and below 1, found {self.discount!r}")


def artifact_files(
    paths: Sequence[Path],
    target_domain: Path | None,
    settings: Sequence[str],
    policy_spec: PolicySpec,
    options: Options,
    stages: Stages,
) -> Files:
    paired = inputs, pair = read_and_pair(paths, target_domain, settings, stages)
    discount, notes = _discount(paired, options)
    objective = Objective("discounted", discount, inputs.target.horizon)
    with stages("ground") as record:
        dynamics = ground_dynamics(pair.target)
        record |= {"state fluents": len(dynamics.states), "joint actions": len(dynamics.joint_actions)}
    with stages("simulator"):
        check_running(dynamics, objective, [pair.source_reward, pair.target_reward], pair.source.places)
        simulator = simulator_source(dynamics, pair.target_reward, objective)
        sizes = measure_scales(load_module(simulator, "simulator.py"))
    with stages("source policy") as record:
        source = obtain_policy(policy_spec, pair, dynamics, discount, options.source_episodes, options.cache)
        record["cached"] = source.is_cached
    with stages("Q_s") as record:
        q_source, q_diff, record["cached"] = _values(source, pair, objective, options)
        record["cells"] = sum(group.cells for group in q_source.groups)
    with stages("Q_d") as record:
        record["cells"] = sum(group.cells for group in q_diff.groups)
    files = diff_files(paired, stages)
    with stages("emit") as record:
        bound = summed(q_source, q_diff)
        terms = _term_records(pair, {"source": q_source, "diff": q_diff})
        rules = source.policy.policy
        sampled = sampled_values(
            [q_source.sampled, bound.sampled], rules, source.policy, dynamics, objective, 0.01
        )
        extra = [q_network(source.network)] if source.network and options.source_q == "network" else []
        source_sum, target_sum = (
            Greatest([Sum([*own.parts, *extra], part.rollouts)]) for own, part in zip((q_source, bound), sampled)
        )
        guarantee = "estimated" if sampled[1].doubt or extra else "sampled" if bound.sampled else "proven"
        slack = bound.slack if guarantee == "proven" else math.inf
        notes += [sampled[1].doubt] if sampled[1].doubt else []
        bounds = Bounds(rules, target_sum, source_sum, guarantee, slack)
        lower_bound = lower_bound_source(bounds, dynamics, objective, [_describe(term) for term in terms])
        files["policy.py"] = policy_source(rules, dynamics, objective)
        record["bytes"] = len(lower_bound)
    files |= {"lower_bound.py": lower_bound, "simulator.py": simulator, "policy.rddl": source.policy.text}
    files |= {SURVEY: npz_bytes(sizes)} | ({NETWORK: npz_bytes(source.network)} if source.network else {})
    for role, task in (("source", inputs.source), ("target", inputs.target)):
        files |= {f"{role}/domain.rddl": task.domain_text(), f"{role}/instance.rddl": task.instance_text()}
    manifest = {
        **header("artifact", FORMAT_VERSION),
        "version": version("rddl-transfer"),
        "inputs": {
            role: {"name": Path(s.name).name, "sha256": sha256(s.text)} for role, s in inputs.sources.items()
        },
        "options": asdict(options) | {"set": list(settings)},
        "discount": discount,
        "guarantee": guarantee,
        "slack": slack if math.isfinite(slack) else None,
        "tight": guarantee == "proven" and bound.is_tight,
        "terms": terms,
        "policy": source.report | {"fallback": None if source.policy.is_allowed is TRUE else FALLBACK},
        "notes": notes + _bound_notes(bound, terms, dynamics, options),
        "stages": stages.records,
        "files": {name: sha256(content) for name, content in files.items()},
    }
    return files | {MANIFEST: json_text(manifest)}


def _discount(paired: Paired, options: Options) -> tuple[float, list[str]]:
    source, target = paired.inputs.source, paired.inputs.target
    if options.discount is not None:
        return float(options.discount), []
    if target.discount == 1:
        discount = 1 - 1 / target.horizon
        return discount, [
            f"the instance's discount is 1, so the bound and the learner use 1 - 1/horizon = {discount:.6g}"
        ]
    differs = f"the source's discount is {source.discount:g}; the target's, {target.discount:g}, is used"
    return target.discount, [differs] * (source.discount != target.discount)


def _values(
    source: SourcePolicy, pair: Pair, objective: Objective, options: Options
) -> tuple[RewardValue, RewardValue, bool]:
    terms, diff_terms = pair.expected_terms
    if options.source_q == "network" and source.network is None:
        raise InputError("--source-q network needs a source policy that is a plain Q-network")
    wanted, budget = {} if options.source_q in ("network", "sampled") else terms, Budget(options.horizon)
    value, diff, is_cached = source_and_diff(wanted, diff_terms, source.policy, objective, budget, use_cache=options.cache)
    if options.source_q == "sampled" and terms:
        value = RewardValue([TermGroup(terms, "--source-q sampled asks for it")], [])
    for group in value.groups:
        if group.reason and options.source_q == "symbolic":
            raise LimitError(f"Q_s has no symbolic form: {group.reason}; --source-q auto would sample it")
    return value, diff, is_cached


def _term_records(pair: Pair, values: dict[str, RewardValue]) -> list[dict[str, Any]]:
    records = []
    for part, value in values.items():
        for group in value.groups:
            text = pair.describe(dict(list(group.terms.items())[:DESCRIBED_TERMS]))
            is_cut = len(text) > LONGEST_DESCRIPTION or len(group.terms) > DESCRIBED_TERMS
            records.append(
                {
                    "part": part,
                    "reward": text[:LONGEST_DESCRIPTION] + " ..." * is_cut,
                    "count": len(group.terms),
                    "guarantee": "sampled" if group.reason else "proven",
                    "reason": group.reason or None,
                    "cells": group.cells,
                    "backups": group.backups,
                    "rounds": group.rounds,
                }
            )
    return records


def _describe(term: dict[str, Any]) -> str:
    reason = f" ({term['reason']})" if term["reason"] else ""
    return f"{term['part'].capitalize()} term, {term['guarantee']}{reason}: {term['reward']}"


def _bound_notes(
    bound: RewardValue, terms: list[dict[str, Any]], dynamics: Dynamics, options: Options
) -> list[str]:
    rounds = any(term["rounds"] for term in terms)
    if bound.sampled or bound.is_tight or options.horizon or not rounds:
        return []
    cause = "rounding can carry a state across a threshold, so near one the bound takes the worse side"
    unbounded = [f for f in dynamics.states if f.type == "real" and not is_bounded(dynamics.ranges[f])]
    hints = [f"; bounding {f.payload[0]} in state-invariants may narrow it" for f in unbounded[:1]]
    return ["".join([f"{cause}, and SLACK is wide", *hints])]
