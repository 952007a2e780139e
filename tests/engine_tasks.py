"""A task as the engine takes it, beside the same task in pyRDDLGym."""

from functools import cache, cached_property

import numpy as np
from scipy import stats

from brute_force import Solved, episode_q
from helpers import write_policy, write_task
from rddl_transfer.codegen.spaces import action_space
from rddl_transfer.language.files import File, read_pair
from rddl_transfer.model.diff import pair_tasks
from rddl_transfer.model.dynamics import ground_dynamics
from rddl_transfer.model.regrouping import reward_terms
from rddl_transfer.model.terms import add
from rddl_transfer.policy.rules import read_rules
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.sdp.bound import evaluate_reward
from rddl_transfer.sdp.budget import Budget
from reference import Branching, simulator

DISCOUNTED = Objective("discounted", 0.9, 12)
EPISODE = Objective("episode", 1.0, 7)
OBJECTIVES = {"discounted": DISCOUNTED, "episode": EPISODE}
# The oracle's own floats, and the tails that it leaves out, are within this of the truth.
ORACLE_ERROR = 1e-11


class Counting(Branching):
    """Follows the counting draws too, by SciPy's masses."""

    def _count(self, family, expr, subs):
        parameters = tuple(np.asarray(self._sample(arg, subs)).item() for arg in expr.args)
        return np.asarray(self._pick(_masses(family, parameters)))

    def _sample_poisson(self, expr, subs):
        return self._count(stats.poisson, expr, subs)

    def _sample_binomial(self, expr, subs):
        return self._count(stats.binom, expr, subs)

    def _sample_geometric(self, expr, subs):
        return self._count(stats.geom, expr, subs)

    def _sample_negative_binomial(self, expr, subs):
        return self._count(stats.nbinom, expr, subs)


@cache
def _masses(family, parameters):
    masses = family.pmf(np.arange(1000), *parameters)
    return np.where(masses > 1e-18, masses, 0.0)


class Grounded:
    def __init__(self, files, policy=None, settings=()):
        inputs = read_pair(files, settings=settings)
        pair = pair_tasks(inputs.source, inputs.target)
        self.files, self.dynamics = (files[0], files[-1]), ground_dynamics(pair.target)
        self.source, self.diff, _ = reward_terms(pair, self.dynamics)
        self.terms, self.space = add(self.source, self.diff), action_space(self.dynamics)
        self.rules = policy and read_rules(File.read(policy), inputs.source, self.dynamics)

    @classmethod
    def small(cls, folder, *task, policy="go = true;", **options):
        return cls(write_task(folder, *task, **options), write_policy(folder, policy))

    @cached_property
    def sampler(self):
        return simulator(*self.files, Counting)

    def evaluate(self, objective):
        return evaluate_reward(self.terms, self.rules, objective, Budget())

    def valid(self, states):
        return [state for state in dict.fromkeys(states) if self.sampler.is_valid(state)]

    def claims(self, parts, states, steps, actions=None):
        states, steps_left = np.array(states, float), np.full(len(states), steps)
        return sum(part.values(self.space, states, actions, steps_left) for part in parts)

    def truth(self, objective, policy=None, actions=None):
        """`q(states, steps)` by brute force, of a run-time policy or else the optimum, for these actions."""
        actions = list(actions or self.space.listed)
        count = len(actions)

        @cache
        def outcomes(state, index):
            is_own = policy is None or index == choose(state, objective.horizon) or objective.is_episode
            return self.sampler.outcomes(state, actions[index]) if is_own or state in asked else None

        def choose(state, steps):
            (action,) = policy.act(self.space, np.array([state]), np.array([steps]))
            return actions.index(self.space.as_dict(action))

        asked = set()
        if objective.is_episode:
            q = episode_q(outcomes, count, objective.discount, policy and choose)
            return lambda states, steps: np.array([q(state, steps) for state in states])

        def discounted_q(states, steps):
            asked.update(states)
            solved = Solved(states, count, outcomes, objective.discount)
            if policy is None:
                return solved.q_optimal()[: len(states)]
            chosen = np.array([choose(state, steps) for state in solved.states])
            assert (solved.legal[np.arange(len(chosen)), chosen] == solved.legal.any(axis=1)).all()
            return solved.q_policy(chosen)[: len(states)]

        return discounted_q


def steps_to_try(objective):
    return (1, 2, objective.horizon) if objective.is_episode else (objective.horizon,)


def gaps(higher, lower):
    """How far `higher` lies above `lower` for the legal actions, which must be nowhere below."""
    differences = (higher - lower)[np.isfinite(higher) & np.isfinite(lower)]
    assert len(differences) and differences.min() >= -ORACLE_ERROR
    return differences


def check_rule(task, objective, starts, *, clear=None):
    """Where rounding widens the slack, the bound must still be tight at states `clear` of the cuts."""
    value, states = task.evaluate(objective), task.valid(starts)
    assert not value.sampled, value.groups
    truth = task.truth(objective, task.rules.policy)
    for steps in steps_to_try(objective):
        claims, q = task.claims(value.parts, states, steps), truth(states, steps)
        assert np.isfinite(claims).all()
        assert gaps(q, claims).max() <= value.slack + ORACLE_ERROR
    widest = gaps(truth(clear, steps), task.claims(value.parts, clear, steps)).max() if clear else value.slack
    assert widest <= 1e-3 * max(np.abs(q[np.isfinite(q)]).max(), 0.1)
