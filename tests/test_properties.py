"""Random small pairs: the simulator, the diff reward and the bound all agree with pyRDDLGym."""

import re
from collections import Counter

import numpy as np
import pytest

import differential
import rddl_transfer
import reference
from random_rddl import RandomPair
from random_tasks import OPERATORS, RandomTask
from rddl_transfer.errors import InputError
from rddl_transfer.meaning.distributions import DISTRIBUTIONS

SAMPLES = 4000


def test_random_tasks_use_every_operator_and_distribution_everywhere():
    tasks = [RandomTask(seed) for seed in range(2000)]
    for section in ("cpfs", "rewards", "constraints", "policy"):
        words = set(
            re.findall(r"\w+|\S", " ".join(text for task in tasks for text in task.sections[section]))
        )
        assert words >= OPERATORS.keys()
        assert words >= DISTRIBUTIONS.keys() or section in ("constraints", "policy")


@pytest.mark.parametrize("first", [0, 24])
def test_tasks_from_the_records_against_pyrddlgym_and_brute_force(tmp_path_factory, first):
    """`make properties` runs thousands."""
    results = Counter(
        differential.check(seed, tmp_path_factory.mktemp(f"seed{seed}-")) for seed in range(first, first + 24)
    )
    assert results["proven"] >= 8 and results["solved"] >= 2 and results["sampled"] >= 2


def wished(sampler, state):
    sampler.enter(state)
    return {
        name: True
        for name in ("push", "pull")
        if sampler._sample(sampler.rddl.cpfs[f"wish-{name}"][1], sampler.subs)
    }


def compile_random(folder, seed, inexact=False, **options):
    """The first pair from this seed on that has a legal first move."""
    while True:
        pair = RandomPair(seed, inexact)
        files, given = pair.write(folder)
        try:
            return pair, rddl_transfer.compile(*files, output=folder / "out", **given, **options)
        except InputError as error:
            assert "allow no action" in error.cause or "no step can be taken" in error.cause
            seed += 1000


def on_an_inexact_joint_cut(states, count):
    """Off the lattice, rounding decides a comparison of two reals at its threshold (docs/guarantees.md)."""
    if count < 2:
        return np.zeros(len(states), bool)
    x, y = states[:, :2].T
    is_near = [np.abs(4 * form - np.round(4 * form)) < 1e-9 for form in (x + y, x - y, x + 2 * y)]
    return np.any(is_near, axis=0) & ((x * 4 % 1 != 0) | (y * 4 % 1 != 0))


@pytest.mark.parametrize(
    ("seeds", "inexact"), [(range(24), False), (range(24, 48), False), (range(19), True)]
)
def test_the_bound_against_brute_force(tmp_path, seeds, inexact):
    checked = 0
    for seed in seeds:
        horizon = (None, None, 1, 3)[seed % 4]
        pair, artifact = compile_random(tmp_path, seed, inexact, horizon=horizon)
        try:
            states, q, actions = reference.policy_q(
                artifact, [artifact.simulator.START, *pair.states(8)], wished, 600
            )
        except reference.TooManyStates:
            continue
        bound, has_action = artifact.bound, np.isfinite(q).any(axis=1)
        assert (bound.source_action(states) == actions)[has_action].all()
        if bound.GUARANTEE == "proven":
            assert (bound.lower_bound(states) <= q + 1e-12).all()
            clear = ~on_an_inexact_joint_cut(states, len(pair.reals)) | inexact
            is_tight = not (horizon or any(term["rounds"] for term in artifact.manifest["terms"]))
            reference.assert_bounds(bound, states[clear], q[clear], tight=is_tight)
            checked += 1
    assert checked >= len(seeds) * (0.5 if inexact else 0.8)


@pytest.mark.parametrize("seed", range(100, 125))
def test_the_simulator_and_the_diff_reward(tmp_path, seed):
    pair, artifact = compile_random(tmp_path, seed, inexact=seed % 3 == 0, source_q="sampled", horizon=1)
    simulator, generator = artifact.simulator, np.random.default_rng(seed)
    tasks = {
        name: reference.simulator(
            artifact.path / name / "domain.rddl", artifact.path / name / "instance.rddl", reference.Branching
        )
        for name in ("source", "target", "diff")
    }
    for state in filter(tasks["target"].is_valid, pair.states(4)):
        for index, action in enumerate(simulator.ACTIONS):
            outcomes = {name: task.outcomes(state, action) for name, task in tasks.items()}
            assert simulator.legal_actions([state])[0, index] == (outcomes["target"] is not None)
            if outcomes["target"] is None:
                continue
            means = {
                name: sum(chance * reward for chance, reward, _ in listed)
                for name, listed in outcomes.items()
            }
            assert means["diff"] == pytest.approx(means["target"] - means["source"], abs=1e-12)
            following, rewards, ended = simulator.step(
                np.tile(state, (SAMPLES, 1)), np.full(SAMPLES, index), generator
            )
            expected, seen = {}, {}
            for chance, reward, after in outcomes["target"]:
                expected[reward, after] = expected.get((reward, after), 0) + chance
            for row, count in zip(
                *np.unique(np.column_stack([rewards, ended, following]), axis=0, return_counts=True)
            ):
                key = (row[0], None if row[1] else tuple(row[2:]))
                seen[key] = seen.get(key, 0) + count / SAMPLES
            assert seen.keys() <= expected.keys()
            assert max(abs(seen.get(key, 0) - chance) for key, chance in expected.items()) < 0.04
