"""Reward terms that are left to rollouts, and whether those give a bound."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from rddl_transfer.codegen.functions import step_function
from rddl_transfer.compiler.floors import reward_floors, unbounded_fluents
from rddl_transfer.language.task import written
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import TRUE, UNDEFINED, Expr, postorder
from rddl_transfer.model.graph import influences
from rddl_transfer.model.terms import Terms, combine
from rddl_transfer.policy.rules import RulePolicy
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.runtime.rollouts import Rollouts

# A rollout takes at most so many operations, which is a second or two, but may always be this long.
MOST_OPERATIONS, STEP_OVERHEAD, ALWAYS_FOLLOWED = 2**20, 64, 1024
# What follows a discounted rollout of this weight is lost in its sampling error.
LEAST_WEIGHT = 1e-7
# Costs that grow can outlast the discount, so a rollout with no floor may be so many times as long.
ESTIMATE_LENGTH = 4
NAMED_FLUENTS = 3


class Sampled(NamedTuple):
    rollouts: Rollouts | None
    # Why its values are no bound. It is empty if they are one.
    doubt: str = ""


def sampled_values(
    rewards: Sequence[Terms],
    policy: Policy,
    rules: RulePolicy | None,
    dynamics: Dynamics,
    objective: Objective,
    error_rate: float,
) -> list[Sampled]:
    """One for each reward. They share a step function."""
    if not any(rewards):
        return [Sampled(None) for _ in rewards]
    roots = list(map(combine, rewards))
    next_state = _next_state(roots, rules, dynamics)
    overflow = dynamics.overflows.among(f for f, value in next_state.items() if value is not f)
    step = step_function(dynamics, [a.if_(overflow, UNDEFINED, root) for root in roots], next_state)
    size = len(postorder([*next_state.values(), *roots]))
    affordable = max(MOST_OPERATIONS // (size + STEP_OVERHEAD), ALWAYS_FOLLOWED)
    is_exact = objective.is_episode and objective.horizon <= affordable and not step.noise
    results = []
    for index, (terms, root) in enumerate(zip(rewards, roots), len(next_state)):
        floors = None if is_exact or not terms else reward_floors(root, dynamics, objective)
        longest = min(affordable, _steps_that_count(objective, has_floor=floors is not None))
        rollouts = Rollouts(step, index, step.noise, policy, objective, longest, floors, error_rate)
        doubt = "" if floors or is_exact else _advice(root, dynamics)
        results.append(Sampled(rollouts, doubt) if terms else Sampled(None))
    return results


def _steps_that_count(objective: Objective, *, has_floor: bool) -> int:
    if objective.is_episode:
        return objective.horizon
    steps = math.ceil(math.log(LEAST_WEIGHT) / math.log(max(objective.discount, LEAST_WEIGHT)))
    return steps if has_floor else ESTIMATE_LENGTH * steps


def _next_state(rewards: Sequence[Expr], rules: RulePolicy | None, dynamics: Dynamics) -> dict[Expr, Expr]:
    """Fluents that cannot reach the rewards stand still. Only rules show which fluents a policy reads."""
    if rules is None:
        return dynamics.next_state
    roots = [*rewards, dynamics.termination, *dynamics.breakable_invariants]
    if rules.is_allowed is not TRUE:
        roots += [rules.is_allowed, *dynamics.preconditions]
    needed = influences(dynamics.next_state | rules.choice, roots)
    return {fluent: value if fluent in needed else fluent for fluent, value in dynamics.next_state.items()}


def _advice(reward: Expr, dynamics: Dynamics) -> str:
    cause = "no floor can be proven for the reward, so rollouts give only an estimate"
    examples: dict[str, str] = {}
    for fluent in unbounded_fluents(reward, dynamics):
        name, args = fluent.payload
        examples.setdefault(name, written(name, args))
    if not examples:
        return f"{cause}; it reads a draw or a function with no bound, which max[...] or min[...] could clamp"
    return (
        f"{cause}; for a bound, keep {', '.join(list(examples.values())[:NAMED_FLUENTS])} within limits, "
        "in state-invariants (action-preconditions for an action) or with max[...] and min[...]"
    )
