"""Single steps: the diff reward and the compiled simulator, each against pyRDDLGym."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rddl_transfer.audit.findings import CHECK_ERROR_RATE, Check, differ, where
from rddl_transfer.audit.statistics import are_unlike, is_not_uniform, leans, margin_of_mean
from rddl_transfer.audit.walks import Pairs
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.simulation.reference import ReferenceSimulator

# So many of the pairs where the two disagree get so many more steps.
MOST_FOLLOWED_UP, REPEATS = 8, 300
# Each of pyRDDLGym's steps is ranked among so many of ours.
RANKED_AGAINST = 31
LEGALITY_PAIRS = 1500


def check_diff_reward(
    tasks: Mapping[str, ReferenceSimulator], compiled: Simulator, pairs: Pairs, generator: np.random.Generator
) -> Check:
    """Equal seeds give equal steps unless the reward draws too, and then the means are compared."""

    def rewards(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        states, actions, _ = pairs.at(rows)
        seeds = generator.random((len(rows), 1))
        paid = {name: task.step(states, actions, seeds)[1] for name, task in tasks.items()}
        return paid["diff"] + paid["source"], paid["target"]

    def is_off(gaps: np.ndarray) -> bool:
        rate = CHECK_ERROR_RATE / (MOST_FOLLOWED_UP + 1) / 2
        return bool(abs(gaps.mean()) > margin_of_mean(gaps[None], np.ptp(gaps), rate) + 1e-9)

    check = Check("diff reward", f"R_t - R_s at {pairs.size:,} state-action pairs")
    summed, target = rewards(np.arange(pairs.size))
    gaps = np.where(differ(summed, target), summed - target, 0.0)
    worst = np.argsort(-np.abs(gaps))[: min(MOST_FOLLOWED_UP, np.count_nonzero(gaps))]
    for row in worst:
        if is_off(again := np.subtract(*rewards(np.full(REPEATS, row)))):
            return check._replace(violation=f"it is off by {again.mean():.6g} {where(compiled, pairs, row)}")
    if len(worst) and is_off(gaps):
        place = where(compiled, pairs, worst[0])
        return check._replace(violation=f"it is off by {gaps.mean():.6g} on average, and most {place}")
    return check


def check_simulator(
    compiled: Simulator,
    reference: ReferenceSimulator,
    pairs: Pairs,
    expected: np.ndarray,
    generator: np.random.Generator,
) -> Check:
    """`expected` has pyRDDLGym's step from each pair: the next state, the reward and whether it ends."""
    violation = (
        _check_start(compiled, reference)
        or _check_legality(compiled, reference, pairs.at(slice(LEGALITY_PAIRS)), generator)
        or _check_transitions(compiled, reference, pairs, expected, generator)
    )
    return Check("simulator", f"{pairs.size:,} transitions, the start state and the legal actions", violation)


def _check_start(compiled: Simulator, reference: ReferenceSimulator) -> str | None:
    if differ(compiled.reset(1)[0], reference.start()).any():
        return f"it does not start where pyRDDLGym does, in {compiled.decode(reference.start())}"
    if reference.episode_settings() != (compiled.HORIZON, compiled.EPISODE_DISCOUNT):
        return f"its horizon and discount are not the instance's, {reference.episode_settings()}"
    return None


def _check_legality(
    compiled: Simulator, reference: ReferenceSimulator, pairs: Pairs, generator: np.random.Generator
) -> str | None:
    if compiled.ACTION_SPACE.is_listed:
        actions = generator.integers(len(compiled.ACTIONS), size=pairs.size)
        legal = compiled.legal_actions(pairs.states)[np.arange(pairs.size), actions]
    else:
        # Half stay as they are. The others take some values from another state's action, and may be illegal.
        is_swapped = generator.random(pairs.actions.shape) < (np.arange(pairs.size) % 2 / 2)[:, None]
        actions = np.where(is_swapped, generator.permutation(pairs.actions), pairs.actions)
        legal = compiled.legal_actions(pairs.states, actions)
    for row in range(pairs.size):
        if legal[row] != reference.is_legal(pairs.states[row], actions[row]):
            place = where(compiled, pairs._replace(actions=actions), row)
            return f"it disagrees on whether the action is legal {place}"
    return None


def _check_transitions(
    compiled: Simulator,
    reference: ReferenceSimulator,
    pairs: Pairs,
    expected: np.ndarray,
    generator: np.random.Generator,
) -> str | None:
    def sample(simulator: Any, some: Pairs) -> np.ndarray:
        noise = generator.random((some.size, simulator.NOISE))
        return np.column_stack(simulator.step(some.states, some.actions, noise))

    names = [*(f"the next {name}" for name in compiled.STATE_FLUENTS), "the reward", "the end of the episode"]
    rate = CHECK_ERROR_RATE / (2 * len(names) + MOST_FOLLOWED_UP)
    first, tolerance = sample(compiled, pairs), 1e-9 * (1 + np.abs(np.nan_to_num(expected)))
    below, above = np.zeros((2, *expected.shape), np.int8)
    is_steady, low, high = np.ones(expected.shape, bool), expected - tolerance, expected + tolerance
    for _ in range(RANKED_AGAINST):
        ours = sample(compiled, pairs) if compiled.NOISE else first
        below += ours < low
        above += ours > high
        is_steady &= (ours == first) | np.isnan(first)
    # Where ours never vary and never match, look again with many more.
    for row, column in generator.permutation(np.argwhere(is_steady & differ(first, expected)))[
        :MOST_FOLLOWED_UP
    ]:
        theirs, own = (
            sample(one, pairs.at(np.full(REPEATS, row)))[:, column] for one in (reference, compiled)
        )
        if are_unlike(np.where(differ(theirs, own), theirs, own), own, rate):
            place = where(compiled, pairs, row)
            return f"{names[column]} averages {own.mean():.9g}, and in pyRDDLGym {theirs.mean():.9g}, {place}"
    # If the two agree in distribution, the rank of pyRDDLGym's sample among ours is uniform, and its
    # difference from one of ours is symmetric. The second test is the keener for rare outcomes.
    ties = RANKED_AGAINST - below - above
    ranks = (below + generator.random(ties.shape) * (ties + 1)) / (RANKED_AGAINST + 1)
    gaps = np.where(differ(first, expected) & np.isfinite(first - expected), first - expected, 0.0)
    for column in np.flatnonzero((ties < RANKED_AGAINST).any(axis=0)):
        if is_not_uniform(ranks[:, column], rate) or leans(gaps[:, column], rate):
            place = where(compiled, pairs, int(ties[:, column].argmin()))
            return f"{names[column]} has another distribution than in pyRDDLGym, for example {place}"
    return None
