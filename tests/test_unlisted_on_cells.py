"""Proofs where the joint actions cannot be listed, against brute force."""

import numpy as np
import pytest

from brute_force import episode_q
from engine_tasks import EPISODE, ORACLE_ERROR, Grounded, gaps, steps_to_try
from helpers import real, within
from rddl_transfer.sdp.budget import Budget
from rddl_transfer.sdp.optimum import ceiling, maximise
from test_optimum import each_objective, machines

TAP = real("x", 4.0) + "out : { action-fluent, real, default = 0.0 };"
FILLS = "x' = min[8.0, x - out + 2 * Bernoulli(0.4)];"
LIMITS = "action-preconditions { out >= 0; out <= x; out <= 3; };" + within(0, 8, "x")
# Enough steps of the discounted objective to leave out less than the oracle's own error.
FOREVER = 280
RULES = {
    "out = min[x, 1.5];": lambda x: min(x, 1.5),
    "out = if (x > 5) then x - 5 else 0;": lambda x: x - 5 if x > 5 else 0.0,
    "out = max[0, min[3, min[x, x - 2.5]]];": lambda x: max(0.0, min(3.0, x - 2.5)),
}


def rule_q(task, objective, rule, state, action, steps):
    def outcomes(state, _):
        return task.sampler.outcomes(state, {"out": rule(*state)})

    own, after = episode_q(outcomes, 1, objective.discount), steps - 1 if objective.is_episode else FOREVER
    return sum(
        chance * (reward + objective.discount * (own(following, after)[0] if following and after else 0.0))
        for chance, reward, following in task.sampler.outcomes(state, {"out": action})
    )


@each_objective
@pytest.mark.parametrize("rule", RULES)
def test_a_piecewise_linear_rule_for_a_real_action(tmp_path, objective, rule):
    task = Grounded.small(tmp_path, TAP, FILLS, "out - 2 * (x' > 6) - 0.1 * x", LIMITS, policy=rule)
    value, pairs = task.evaluate(objective), [(4.0, 0.0), (4.0, 1.25), (0.3, 0.123), (7.7, 3.0), (8.0, 0.5)]
    assert task.dynamics.joint_actions is None and not value.sampled
    states, actions = [(x,) for x, _ in pairs], np.array([[0.0, out] for _, out in pairs])
    for steps in steps_to_try(objective):
        truth = np.array([rule_q(task, objective, RULES[rule], (x,), out, steps) for x, out in pairs])
        found = gaps(truth, task.claims(value.parts, states, steps, actions))
        assert found.max() <= value.slack + ORACLE_ERROR and np.median(found) < 1e-3


def test_the_action_can_end_the_episode_beside_a_counting_draw(tmp_path):
    more = "action-preconditions { out >= 0; out <= 3; }; termination { x > 7; };" + within(0, 8, "x")
    cpfs = "x' = x - out + min[2, Poisson(0.3 + 0.1 * out)];"
    task = Grounded.small(tmp_path, TAP, cpfs, "1 + out", more, policy="out = if (x > 4) then 2 else 0.5;")
    value, pairs = task.evaluate(EPISODE), [(1.0, 2.0), (6.5, 0.0), (4.0, 1.0)]
    truth = [rule_q(task, EPISODE, lambda x: 2.0 if x > 4 else 0.5, (x,), out, 5) for x, out in pairs]
    claims = task.claims(value.parts, [(x,) for x, _ in pairs], 5, np.array([[0.0, out] for _, out in pairs]))
    assert gaps(np.array(truth), claims).max() <= min(value.slack, 1e-6)


@pytest.mark.parametrize(
    ("rule", "reason"),
    [("out = 1.0;", "not provably legal"), ("out = min[x, min[3, x * x]];", "is not linear")],
)
def test_other_rules_are_sampled(tmp_path, rule, reason):
    task = Grounded.small(tmp_path, TAP, FILLS, "out", LIMITS, policy=rule)
    value = task.evaluate(EPISODE)
    assert value.sampled == task.terms and reason in value.groups[0].reason
    assert ceiling(task.dynamics, task.terms, EPISODE, Budget()) is None


@each_objective
def test_many_machines_that_are_fixed_at_once(tmp_path, objective):
    rule = "fix(?m) = ~up(?m);"
    many, one = machines(tmp_path / "many", 40, policy=rule), machines(tmp_path / "one", 1, policy=rule)
    assert many.dynamics.joint_actions is None
    states, fixes = np.random.default_rng(0).integers(0, 2, (2, 5, 40))
    actions, steps = np.column_stack([np.zeros(5), fixes]), objective.horizon
    columns = [one.space.listed.index({}), one.space.listed.index({"fix___m0": True})]
    best = maximise(many.dynamics, many.terms, objective, Budget())
    sides = (many.evaluate(objective).parts, best.lower, best.upper)
    for parts, policy in zip(sides, (one.rules.policy, None, None)):
        q = one.truth(objective, policy)([(0.0,), (1.0,)], steps)[:, columns]
        assert many.claims(parts, states, steps, actions) == pytest.approx(q[states, fixes].sum(1), abs=1e-3)
    chosen = best.policy.act(many.space, states.astype(float), np.full(5, steps))
    assert (chosen[:, 1:] == q.argmax(axis=1)[states]).all()
