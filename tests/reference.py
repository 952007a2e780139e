"""pyRDDLGym as an oracle: loading files the way users do, and exact outcomes of a step."""

import copy
from pathlib import Path

import numpy as np
from pyRDDLGym.core.debug.exception import RDDLValueOutOfRangeError
from pyRDDLGym.core.parser.reader import RDDLReader
from pyRDDLGym.core.simulator import RDDLSimulator

from brute_force import Solved
from rddl_transfer.simulation.reference import load_model


def load(domain, instance, policy=None):
    text = RDDLReader(str(domain), str(instance)).rddltxt + (Path(policy).read_text() if policy else "")
    return load_model(text, name=str(domain))


def simulator(domain, instance, kind=RDDLSimulator):
    return kind(load(domain, instance), keep_tensors=True, objects_as_strings=False)


class Branching(RDDLSimulator):
    """Follows a script of outcomes in place of drawing, so that a step can be run once for each."""

    def _pick(self, chances):
        position = len(self.made)
        possible = np.flatnonzero(chances > 0).tolist()
        choice = self.script[position] if position < len(self.script) else possible[0]
        if position >= len(self.script):
            self.scripts += [[*self.made, other] for other in possible[1:]]
        self.made.append(choice)
        self.chance *= chances[choice]
        return choice

    def _sample_bernoulli(self, expr, subs):
        chances = np.asarray(self._sample(expr.args[0], subs), float)
        return np.reshape([self._pick(np.array([1 - p, p])) for p in chances.ravel()], chances.shape) > 0

    def _sample_discrete_helper(self, pdf, unnorm, expr):
        rows = pdf.reshape(-1, pdf.shape[-1])
        return np.reshape([self._pick(row / row.sum()) for row in rows], pdf.shape[:-1])

    def enter(self, state):
        values = iter(state)
        for name in self.rddl.state_fluents:
            like = np.asarray(self.init_values[name])
            self.subs[name] = np.array([next(values) for _ in range(like.size)], like.dtype).reshape(
                like.shape
            )

    def row(self, tensors):
        return tuple(float(value) for name in self.rddl.state_fluents for value in np.ravel(tensors[name]))

    def is_valid(self, state):
        self.enter(state)
        return self.check_state_invariants(silent=True) and not self.check_terminal_states()

    def is_legal(self, state, action):
        self.enter(state)
        return self.check_action_preconditions(self.prepare_actions_for_sim(action), silent=True)

    def outcomes(self, state, action):
        if not self.is_legal(state, action):
            return None
        action = self.prepare_actions_for_sim(action)
        listed, self.scripts = [], [[]]
        while self.scripts:
            self.script, self.made, self.chance = self.scripts.pop(), [], 1.0
            self.enter(state)
            following, reward, terminated = self.step(action)
            goes_on = not terminated and self.check_state_invariants(silent=True)
            listed.append((self.chance, reward, self.row(following) if goes_on else None))
        return listed


class TooManyStates(Exception):
    pass


def branching(artifact):
    return simulator(artifact.path / "target/domain.rddl", artifact.path / "target/instance.rddl", Branching)


def policy_q(artifact, starts, choose=None, most_states=3000):
    """The valid `starts` and the policy's Q at them, by brute force on the floats that pyRDDLGym computes.

    `choose(sampler, state)` gives the policy's action. An illegal one falls back to the first legal.
    """
    sampler, bound = branching(artifact), artifact.bound
    starts = [state for state in dict.fromkeys(starts) if sampler.is_valid(state)]
    chosen = {}

    def outcomes(state, action):
        if state not in chosen:
            if len(chosen) == most_states:
                raise TooManyStates
            wish = (
                choose(sampler, state) if choose else bound.ACTIONS[bound.source_action(np.array([state]))[0]]
            )
            options = sorted(range(len(bound.ACTIONS)), key=lambda index: bound.ACTIONS[index] != wish)
            chosen[state] = next((i for i in options if sampler.is_legal(state, bound.ACTIONS[i])), 0)
        return (
            sampler.outcomes(state, bound.ACTIONS[action])
            if action == chosen[state] or state in starts
            else None
        )

    if not starts:
        raise TooManyStates
    solved = Solved(starts, len(bound.ACTIONS), outcomes, bound.DISCOUNT)
    actions = np.array([chosen[state] for state in solved.states])
    return solved.array[: len(starts)], solved.q_policy(actions)[: len(starts)], actions[: len(starts)]


def assert_bounds(bound, states, truth, *, tight=True):
    claims, legal = bound.lower_bound(states), np.isfinite(truth)
    assert (np.isfinite(claims) == legal).all()
    gaps = truth[legal] - claims[legal]
    assert gaps.min(initial=0) >= -1e-12, f"above the truth at {states[np.nonzero(legal)[0][gaps.argmin()]]}"
    assert gaps.max(initial=0) <= bound.SLACK + 1e-12
    assert not tight or 1e-3 * max(np.abs(truth[legal]).max(initial=0), 0.1) >= bound.SLACK


def diff_reward_gaps(source, target, diff, steps=40):
    """R_d - (R_t - R_s) along a random walk. Each of the three is a (domain, instance) pair of files."""
    samplers = [simulator(*files) for files in (source, target, diff)]
    generator, gaps = np.random.default_rng(0), []
    for step in range(steps):
        action = _random_action(samplers[1], generator)
        state, rewards = (
            {name: copy.deepcopy(samplers[1].subs[name]) for name in samplers[1].rddl.state_fluents},
            [],
        )
        try:
            for sampler in samplers:
                sampler.subs.update(state)
                sampler.seed(step)
                rewards.append(sampler.step(action)[1])
        except RDDLValueOutOfRangeError:
            # Some public domains reach a bad probability of their own accord.
            assert not rewards
            samplers[1].reset()
            continue
        gaps.append((rewards[2] - (rewards[1] - rewards[0])) / (1 + abs(rewards[0]) + abs(rewards[1])))
        if samplers[1].check_terminal_states() or not samplers[1].check_state_invariants(silent=True):
            samplers[1].reset()
    return np.array(gaps)


def _random_action(sampler, generator):
    action = sampler.prepare_actions_for_sim({})
    if action:
        name = generator.choice(sorted(action))
        kind = sampler.rddl.action_ranges[name]
        values = np.array(action[name])
        values.flat[generator.integers(values.size)] = (
            generator.random() if kind == "real" else generator.integers(2)
        )
        action[name] = values
    return action
