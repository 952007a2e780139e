"""Returns for an artifact. Each that it reports is exact, or comes from episodes that chose nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from rddl_transfer.runtime.policies import Policy
from rddl_transfer.simulation.comparison import Estimate, default_episodes, leads, paired_returns
from rddl_transfer.simulation.episodes import Actor, actor_of
from rddl_transfer.simulation.protocols import Simulator

# Each purpose has its own episodes. The first entry keeps them apart from those of training and `evaluate`.
CHOOSING, CHALLENGING, REPORTING = ((2**31, purpose) for purpose in range(3))
# A report takes this share of the episodes that a decision takes, and none if one episode would be slow.
REPORTED_SHARE, FEWEST_REPORTED, LONGEST_REPORTED = 0.25, 32, 20_000

Record = dict[str, Any] | None


def exact(value: float) -> Record:
    return _record(Estimate.exact(value), is_exact=True)


def measured(actor: Actor, simulator: Simulator, seed: Sequence[int]) -> Record:
    if simulator.HORIZON > LONGEST_REPORTED:
        return None
    episodes = (
        max(FEWEST_REPORTED, int(REPORTED_SHARE * default_episodes(simulator))) if simulator.NOISE else 1
    )
    (totals,) = paired_returns(simulator, [actor], [*REPORTING, *seed], episodes)
    return _record(Estimate.of(totals), is_exact=not simulator.NOISE)


def as_given(policy: Policy, simulator: Simulator) -> Actor:
    """The policy with its clock running, which the discounted objective would stop."""
    return partial(policy.act, simulator.ACTION_SPACE)


def best_of(policies: Sequence[Policy], simulator: Simulator, seed: Sequence[int]) -> int:
    if len(policies) == 1:
        return 0
    actors = [actor_of(policy, simulator) for policy in policies]
    means = paired_returns(simulator, actors, [*CHOOSING, *seed]).mean(axis=1).tolist()
    return max(range(len(means)), key=lambda index: -math.inf if math.isnan(means[index]) else means[index])


def wins(challenger: Policy, incumbent: Policy, simulator: Simulator, seed: Sequence[int]) -> bool:
    if challenger is incumbent:
        return False
    actors = [actor_of(challenger, simulator), as_given(incumbent, simulator)]
    return leads(*paired_returns(simulator, actors, [*CHALLENGING, *seed]))


def _record(estimate: Estimate, *, is_exact: bool) -> Record:
    return estimate._asdict() | {"exact": is_exact} if all(map(math.isfinite, estimate)) else None
