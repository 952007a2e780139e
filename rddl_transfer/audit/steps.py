"""Single steps: the diff reward and the compiled simulator, each against pyRDDLGym."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import stats

from rddl_transfer.audit.findings import CHECK_ERROR_RATE, Check, differ, where
from rddl_transfer.simulation.reference import ReferenceSimulator

REPEATS, MOST_FOLLOWED_UP = 300, 8
RANKED_AGAINST = 31
LEGALITY_PAIRS = 1500


def check_diff_reward(
    tasks: dict[str, ReferenceSimulator],
    states: np.ndarray,
    actions: np.ndarray,
    generator: np.random.Generator,
) -> Check:
    """Equal seeds give equal steps unless the reward draws too, and then the means are compared."""

    def rewards(states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        seeds = generator.random((len(states), 1))
        paid = {name: task.step(states, actions, seeds)[1] for name, task in tasks.items()}
        return paid["diff"] + paid["source"], paid["target"]

    check = Check("diff reward", f"R_t - R_s at {len(states):,} state-action pairs")
    summed, target = rewards(states, actions)
    rate = CHECK_ERROR_RATE / (MOST_FOLLOWED_UP + 1)
    for row in np.argsort(-np.abs(summed - target))[: min(MOST_FOLLOWED_UP, differ(summed, target).sum())]:
        gaps = np.subtract(*rewards(np.tile(states[row], (REPEATS, 1)), np.full(REPEATS, actions[row])))
        if _mean_is_not_zero(gaps, rate):
            place = where(tasks["target"], states[row], actions[row])
            return check._replace(violation=f"it is off by {gaps.mean():.6g} {place}")
    if differ(summed, target).any() and _mean_is_not_zero(summed - target, rate):
        row = np.abs(summed - target).argmax()
        place = where(tasks["target"], states[row], actions[row])
        return check._replace(
            violation=f"it is off by {np.mean(summed - target):.6g} on average, and most {place}"
        )
    return check


def _mean_is_not_zero(gaps: np.ndarray, rate: float) -> bool:
    """A t test, widened for outcomes that are too rare to have shown up."""
    unseen = np.ptp(gaps) * np.log(2 / rate) / len(gaps)
    return bool(abs(gaps.mean()) > stats.t.isf(rate / 2, len(gaps) - 1) * stats.sem(gaps) + unseen + 1e-9)


def check_simulator(
    compiled: Any,
    reference: ReferenceSimulator,
    states: np.ndarray,
    actions: np.ndarray,
    generator: np.random.Generator,
) -> Check:
    check = Check("simulator", f"{len(states):,} transitions, the start state and the legal actions")
    violation = _check_setup(compiled, reference, states, generator) or _check_transitions(
        compiled, reference, states, actions, generator
    )
    return check._replace(violation=violation)


def _check_setup(
    compiled: Any, reference: ReferenceSimulator, states: np.ndarray, generator: np.random.Generator
) -> str | None:
    if differ(compiled.reset(1)[0], reference.start()).any():
        return f"it does not start where pyRDDLGym does, in {compiled.decode(reference.start())}"
    if reference.episode_settings() != (compiled.HORIZON, compiled.EPISODE_DISCOUNT):
        return f"its horizon and discount are not the instance's, {reference.episode_settings()}"
    legal = compiled.legal_actions(states)
    for row, action in zip(*(generator.integers(size, size=LEGALITY_PAIRS).tolist() for size in legal.shape)):
        if legal[row, action] != reference.is_legal(states[row], action):
            return f"it disagrees on whether the action is legal {where(compiled, states[row], action)}"
    return None


def _check_transitions(
    compiled: Any,
    reference: ReferenceSimulator,
    states: np.ndarray,
    actions: np.ndarray,
    generator: np.random.Generator,
) -> str | None:
    def sample(simulator: Any, rows: np.ndarray) -> np.ndarray:
        noise = generator.random((len(rows), simulator.NOISE))
        return np.column_stack(simulator.step(states[rows], actions[rows], noise))

    names = [*(f"the next {name}" for name in compiled.STATE_FLUENTS), "the reward", "the end of the episode"]
    every = np.arange(len(states))
    expected = sample(reference, every)
    below, ties = np.zeros((2, *expected.shape))
    for _ in range(RANKED_AGAINST):
        ours = sample(compiled, every)
        is_other = differ(ours, expected)
        below, ties = below + (is_other & (ours < expected)), ties + ~is_other
    rate = CHECK_ERROR_RATE / (len(names) + MOST_FOLLOWED_UP)
    # Where no sample of ours matched, and ours do not vary, look again with many more.
    unmatched = np.argwhere(
        (ties == 0) & ~differ(ours, sample(compiled, every)) & (below % RANKED_AGAINST == 0)
    )
    for row, column in generator.permutation(unmatched)[:MOST_FOLLOWED_UP]:
        theirs, own = (
            sample(simulator, np.full(REPEATS, row))[:, column] for simulator in (reference, compiled)
        )
        if stats.ks_2samp(
            theirs.astype(np.float32), own.astype(np.float32), method="asymp"
        ).pvalue < rate or (not np.ptp(theirs) and not np.ptp(own) and differ(theirs, own).all()):
            place = where(compiled, states[row], actions[row])
            return f"{names[column]} averages {own.mean():.9g}, and in pyRDDLGym {theirs.mean():.9g}, {place}"
    # If the two agree in distribution, the rank of pyRDDLGym's sample among ours is uniform.
    ranks = (below + generator.random(ties.shape) * (ties + 1)) / (RANKED_AGAINST + 1)
    for column, name in enumerate(names):
        varies = ties[:, column] < RANKED_AGAINST
        if varies.any() and stats.kstest(ranks[:, column], "uniform").pvalue < rate:
            row = np.flatnonzero(varies)[ties[varies, column].argmin()]
            place = where(compiled, states[row], actions[row])
            return f"{name} has another distribution than in pyRDDLGym, for example {place}"
    return None
