"""From a valued policy to the files and the manifest of an artifact."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rddl_transfer.audit.proof import check_proof
from rddl_transfer.compiler.diffing import diff_files
from rddl_transfer.compiler.options import Options
from rddl_transfer.compiler.source_policy import SourcePolicy
from rddl_transfer.compiler.stages import Stages
from rddl_transfer.compiler.transfer import Transfer
from rddl_transfer.compiler.valuing import Valued, by_rollouts
from rddl_transfer.emit.modules import Bounds, lower_bound_source, policy_source
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.overflow import largest_covered_int, unbounded_ints
from rddl_transfer.runtime.bound import Greatest, IntLimit, Sum
from rddl_transfer.runtime.one_step import OneStep
from rddl_transfer.runtime.state_tables import NO_FLOOR
from rddl_transfer.runtime.tables import Table
from rddl_transfer.simulation.protocols import Bound
from rddl_transfer.store.artifact import MEMORY, NETWORK, POLICY, RULES, SURVEY
from rddl_transfer.store.folders import Files, npz_bytes
from rddl_transfer.store.journal import sha256
from rddl_transfer.store.modules import load_module

# The header of lower_bound.py describes so many groups of terms. The manifest has them all.
DESCRIBED_GROUPS = 40
# The check of a proof takes so long, or this share of the time so far.
CHECK_SECONDS, CHECK_SHARE = 0.08, 0.05


class Assembled(NamedTuple):
    files: Files
    manifest: dict[str, Any]
    # The user's files that were read.
    inputs: list[Path]


@dataclass
class Contents:
    """All that an artifact says of its policy."""

    valued: Valued
    source: SourcePolicy
    # Returns by name, as `compiler.returns` records them.
    values: dict[str, Any]
    upper: Sum | None = None
    more_files: Files = field(default_factory=dict)
    more_manifest: dict[str, Any] = field(default_factory=dict)
    more_inputs: list[Path] = field(default_factory=list)


def assemble(transfer: Transfer, contents: Contents, options: Options, stages: Stages) -> Assembled:
    inputs, source = transfer.paired.inputs, contents.source
    files = diff_files(transfer.paired, stages)
    valued, lower_bound, start_values = _checked_bound(transfer, contents, stages)
    files |= {
        "lower_bound.py": lower_bound,
        "simulator.py": transfer.simulator_text,
        POLICY: policy_source(valued.policy, transfer.dynamics, transfer.objective),
        SURVEY: npz_bytes(transfer.scales),
        **contents.more_files,
    }
    if source.rules:
        files[RULES] = source.rules.text
    for name, arrays in ((NETWORK, source.q_network), (MEMORY, source.memory)):
        if arrays:
            files[name] = npz_bytes(arrays)
    for role, task in (("source", inputs.source), ("target", inputs.target)):
        files |= {f"{role}/domain.rddl": task.domain_text(), f"{role}/instance.rddl": task.instance_text()}
    manifest = {
        "version": version("rddl-transfer"),
        "inputs": {
            role: {"name": Path(read.name).name, "sha256": sha256(read.text)}
            for role, read in inputs.sources.items()
        },
        "options": asdict(options),
        "objective": transfer.objective.name,
        "discount": transfer.objective.discount,
        "guarantee": valued.guarantee,
        "slack": valued.slack if math.isfinite(valued.slack) else None,
        "tight": valued.is_tight,
        "terms": valued.terms,
        "policy": source.report,
        "values": contents.values | start_values,
        "solved": None,
        "notes": transfer.notes + valued.notes,
        "stages": stages.records,
    }
    return Assembled(
        files, manifest | contents.more_manifest, [*inputs.paths, *source.paths, *contents.more_inputs]
    )


def _checked_bound(
    transfer: Transfer, contents: Contents, stages: Stages
) -> tuple[Valued, str, dict[str, Any]]:
    """A proof that fails its check is never emitted: the policy is then valued by rollouts."""
    valued = contents.valued
    with stages("emit") as record:
        text = _bound_source(transfer, valued, contents.upper)
        record["bytes"] = len(text)
    if valued.guarantee != "proven":
        return valued, text, {}
    with stages("check the proof"):
        bound = load_module(text, "lower_bound.py")
        _, highest = transfer.dynamics.range_of(a.number(transfer.pair.target_reward))
        seconds = max(CHECK_SECONDS, CHECK_SHARE * sum(stage["seconds"] for stage in stages.records))
        violation = check_proof(bound, transfer.simulator, float(highest), seconds)
    if violation is None:
        return valued, text, _start_values(bound, transfer)
    valued = by_rollouts(transfer, valued.policy, "its proof failed a check")
    valued.notes.append(f"the proof failed its check and is left out; please report this: {violation}")
    return (
        valued,
        _bound_source(transfer, valued, contents.upper and Sum([], shift=math.inf)),
        {"ceiling": None},
    )


def _start_values(bound: Bound, transfer: Transfer) -> dict[str, Any]:
    """The policy's proven values under the objective, where rollouts are not needed for them."""
    values = {}
    for role, start, value_of in (
        ("source", transfer.source_dynamics.start, None if bound.SOURCE_IS_SAMPLED else bound.source_q),
        ("target", transfer.dynamics.start, bound.lower_bound),
    ):
        is_covered = role == "target" or transfer.shares_episodes
        if value_of and is_covered:
            value = float(value_of([start], bound.source_action([start]))[0])
            values[f"{role}_bound"] = {
                "mean": value,
                "low": value,
                "high": value + bound.SLACK,
                "exact": True,
            }
    return {name: value for name, value in values.items() if math.isfinite(value["high"])}


def _bound_source(transfer: Transfer, valued: Valued, upper: Sum | None) -> str:
    dynamics = transfer.dynamics
    target, source = (
        Greatest([_limited(one, dynamics, NO_FLOOR) for one in side.sums])
        for side in (valued.target, valued.source)
    )
    upper = upper and _limited(upper, dynamics, math.inf)
    policy = target if valued.policy is valued.target else valued.policy
    bounds = Bounds(policy, target, source, valued.guarantee, valued.slack, upper, valued.given)
    descriptions = [_describe(term) for term in valued.terms[:DESCRIBED_GROUPS]]
    return lower_bound_source(bounds, dynamics, transfer.objective, descriptions)


def _limited(values: Sum, dynamics: Dynamics, beyond: float) -> Sum:
    """Cells hold an int of any size, so a sum with a table of them must stop where ints may wrap around."""
    unbounded = set(unbounded_ints(dynamics, dynamics.states))
    has_cells = any(isinstance(part, Table | OneStep) for part in values.parts)
    if not (unbounded and has_cells and dynamics.overflows.by_fluent):
        return values
    columns = np.flatnonzero([fluent in unbounded for fluent in dynamics.states])
    return replace(values, limit=IntLimit(columns, largest_covered_int(dynamics), beyond))


def _describe(term: dict[str, Any]) -> str:
    reason = f" ({term['reason']})" if term["reason"] else ""
    return f"{term['part'].capitalize()} term, {term['guarantee']}{reason}: {term['reward']}"
