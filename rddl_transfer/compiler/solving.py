"""The stages of `solve`: a better policy, its challenge to the given one, and the artifact."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from rddl_transfer.compiler import returns
from rddl_transfer.compiler.assembling import Assembled, Contents, assemble
from rddl_transfer.compiler.compiling import Compilation
from rddl_transfer.compiler.solver import SOURCE, Solution, start_value
from rddl_transfer.compiler.source_policy import PolicySpec, SourcePolicy
from rddl_transfer.compiler.transfer import Transfer
from rddl_transfer.compiler.valuing import Valued, as_a_whole, by_rollouts
from rddl_transfer.emit.modules import policy_source
from rddl_transfer.errors import InputError, NotSymbolic
from rddl_transfer.policy.fitting import exact_tree_text
from rddl_transfer.runtime.bound import Greatest, Sum
from rddl_transfer.runtime.embedded import Embedded
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.sdp.optimum import ceiling
from rddl_transfer.simulation.actors import GIVEN_POLICY
from rddl_transfer.store.artifact import RULES
from rddl_transfer.store.folders import Arrays

# Exact returns that differ by less than this share are a tie, which rounding alone has broken.
TIE = 1e-9
ORIGINS = {
    "reachable": "the optimal table over the reachable states",
    "cells": "the optimal table over cells",
    "learned": "a network that was learned with the model",
}


class Start(NamedTuple):
    """Where the solver begins, if that is not the given policy."""

    policy: Policy
    memory: Arrays | None


def incumbent(compilation: Compilation, specs: Sequence[PolicySpec]) -> SourcePolicy:
    """The best of the given policies in the target task, or else the solver's policy for the old reward."""
    with compilation.stages("source policy") as record:
        if not specs:
            # More effort is better spent on the target.
            policy, memory, record["cached"] = compilation.solved_source(min(compilation.work.effort, 1.0))
            return as_source(policy, "the solver's policy for the old reward", memory)
        given = [compilation.sources(keeps=lambda: True).given(spec) for spec in specs]
        best = returns.best_of([each.policy for each in given], compilation.transfer.simulator, ())
        return given[best]._replace(paths=tuple(path for each in given for path in each.paths))


def as_source(policy: Policy, origin: str, memory: Arrays | None) -> SourcePolicy:
    report = {"kind": "solved", "origin": origin, "form": "kept", "fallback": None}
    return SourcePolicy(policy=policy, rules=None, report=report, memory=memory)


def solve(
    compilation: Compilation, given: SourcePolicy | None, *, scratch: bool = False, start: Start | None = None
) -> Assembled:
    """With `scratch`, the given policy is only reported. Otherwise the result is never worse than it."""
    transfer, stages, work = compilation.transfer, compilation.stages, compilation.work
    files = {GIVEN_POLICY: _given_source(given.policy, transfer)} if given else {}
    # A later solve of the result must not meet these episodes again.
    seed = (work.seed, zlib.crc32(files.get(GIVEN_POLICY, "").encode()))
    holder = None if scratch else given
    begin = start or holder
    with stages("solve") as record:
        solution = compilation.solver.solve(
            compilation.target,
            transfer.target_terms,
            begin.policy if begin else None,
            begin.memory if begin else None,
            work,
            compilation.on_progress,
        )
        record |= {"cells": solution.cells, "model steps": solution.model_steps}
    with stages("challenge"):
        values = _exact_returns(compilation, solution, given)
        is_taken, is_better = _verdict(compilation, solution, holder, values, seed)
    if holder and not is_taken:
        if not transfer.objective.is_episode and _needs_a_clock(holder.policy):
            raise InputError(
                "the given policy depends on the steps left, and none was found that does as well without; "
                "use --objective episode, or --scratch for the best under the discounted objective"
            )
        source, valued = holder._replace(memory=solution.memory or holder.memory), compilation.value(holder)
        values = _exact_returns(compilation, Solution(holder.policy, solution.method), given)
    else:
        source = as_source(solution.policy, ORIGINS[solution.method], solution.memory)
        valued = _value(compilation, solution)
        files |= _readable(compilation, solution)
    with stages("ceiling"):
        upper = _upper(compilation, solution)
    with stages("returns"):
        values = _with_measured(compilation, values, valued.policy, given, seed)
        highest = start_value(upper, transfer.simulator)
        values["ceiling"] = returns.exact(highest)
    solved = {
        "method": solution.method,
        "effort": float(work.effort),
        "seed": int(work.seed),
        "improved": is_better,
        "interrupted": solution.interrupted,
        "model_steps": int(solution.model_steps),
    }
    inputs = list(given.paths) if given else []
    contents = Contents(valued, source, values, upper, dict(files), {"solved": solved}, inputs)
    return assemble(transfer, contents, compilation.options, stages)


def _given_source(policy: Policy, transfer: Transfer) -> str:
    task = transfer.dynamics.task
    objective = (
        Objective("episode", task.discount, task.horizon) if _needs_a_clock(policy) else transfer.objective
    )
    return policy_source(policy, transfer.dynamics, objective)


def _needs_a_clock(policy: Policy) -> bool:
    """Any other policy was made for this objective."""
    return isinstance(policy, Embedded) and policy.reads_steps_left


def _exact_returns(
    compilation: Compilation, solution: Solution, given: SourcePolicy | None
) -> dict[str, returns.Record]:
    explored = compilation.solver.explored if solution.method == "reachable" else None
    wanted = {"target_task": (solution.policy, compilation.target)}
    if given:
        wanted["before"] = (given.policy, compilation.target)
    if compilation.transfer.shares_episodes:
        wanted["source_task"] = (solution.policy, SOURCE)
    with suppress(NotSymbolic):
        if explored:
            return {name: returns.exact(explored.episode_return(*pair)) for name, pair in wanted.items()}
    return {}


def _verdict(
    compilation: Compilation,
    solution: Solution,
    holder: SourcePolicy | None,
    values: dict[str, returns.Record],
    seed: Sequence[int],
) -> tuple[bool, bool]:
    """Whether the solution takes the holder's place, and whether it is better. A proven tie goes to it."""
    if holder is None:
        return True, True
    before, after = values.get("before"), values.get("target_task")
    if before and after:
        lead, tie = after["mean"] - before["mean"], TIE * (1 + abs(before["mean"]))
        return lead >= -tie, lead > tie
    is_better = returns.wins(solution.policy, holder.policy, compilation.transfer.simulator, seed)
    return is_better, is_better


def _value(compilation: Compilation, solution: Solution) -> Valued:
    transfer, policy, explored = compilation.transfer, solution.policy, compilation.solver.explored
    if solution.lower is None:
        return by_rollouts(transfer, policy, f"the policy is a network, and {compilation.solver.obstacle}")
    if solution.method == "reachable" and explored:
        with compilation.stages("Q_s"):
            source = Greatest([Sum(explored.evaluate(policy, SOURCE).parts)])
        target, slack, everywhere = Sum(solution.lower), solution.slack, explored.covers_all
    else:
        source = by_rollouts(transfer, policy, "only the target's value is proven").source
        target, everywhere = Sum(solution.lower, shift=-transfer.allowance), True
        slack = solution.slack + 2 * transfer.allowance
    return as_a_whole(transfer, policy, source, target, slack, solution.cells, everywhere=everywhere)


def _upper(compilation: Compilation, solution: Solution) -> Sum:
    transfer = compilation.transfer
    if solution.method == "reachable" and solution.upper is not None:
        return Sum(solution.upper)
    parts = solution.upper
    if parts is None and not solution.interrupted:
        parts = ceiling(
            transfer.dynamics, transfer.target_terms, transfer.objective, compilation.solver.budget
        )
    return Sum([], shift=math.inf) if parts is None else Sum(parts, shift=transfer.allowance)


def _readable(compilation: Compilation, solution: Solution) -> dict[str, str]:
    text = solution.stationary and exact_tree_text(*solution.stationary, compilation.transfer.dynamics)
    return {RULES: text} if text else {}


def _with_measured(
    compilation: Compilation,
    exact: dict[str, returns.Record],
    policy: Policy,
    given: SourcePolicy | None,
    seed: Sequence[int],
) -> dict[str, returns.Record]:
    target = compilation.transfer.simulator
    values = exact if "source_task" in exact else compilation.returns_of(policy, seed) | exact
    if given and "before" not in values:
        is_same = given.policy is policy
        values["before"] = (
            values["target_task"]
            if is_same
            else returns.measured(returns.as_given(given.policy, target), target, seed)
        )
    return values
