"""The exact solver on reachable states, against brute force over pyRDDLGym's own steps."""

import itertools
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
from scipy import stats

import hand_models
import reference
from brute_force import Solved
from corpus import PROBLEMS
from helpers import bundled, real, within, write_task
from random_rddl import RandomPair
from rddl_transfer.codegen.spaces import action_space
from rddl_transfer.emit.modules import Bounds, load_simulator, lower_bound_source, policy_source
from rddl_transfer.errors import InputError, NotSymbolic
from rddl_transfer.language.files import read_pair
from rddl_transfer.model.diff import pair_tasks
from rddl_transfer.model.dynamics import ground_dynamics
from rddl_transfer.reachable import solving
from rddl_transfer.reachable.steps import StepModel
from rddl_transfer.runtime.bound import Greatest, Sum
from rddl_transfer.runtime.lookahead import StateValues
from rddl_transfer.runtime.numbering import Numbering
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.simulation.episodes import noise_from, returns
from rddl_transfer.store.modules import load_module

MOST_BRUTE_FORCE_STATES = 80


@dataclass(frozen=True, eq=False)
class Erratic(Policy):
    """A black box that reads the whole state and the steps left."""

    def act(self, space, states, steps_left):
        wishes = (np.abs(states).sum(axis=1) * 7 + steps_left).astype(int) % len(space.listed)
        return space.repaired(states, wishes)


class Case:
    def __init__(self, files, objective="episode"):
        inputs = read_pair(files)
        self.files, self.pair = files, pair_tasks(inputs.source, inputs.target)
        self.dynamics, task = ground_dynamics(self.pair.target), inputs.target
        self.objective = Objective(objective, task.discount, task.horizon)
        self.space = action_space(self.dynamics)
        self.steps = range(1, task.horizon + 1) if self.objective.is_episode else [task.horizon]

    @cached_property
    def explored(self):
        rewards = [self.pair.target_reward, self.pair.source_reward]
        return solving.explore(self.dynamics, rewards, self.objective)

    def q(self, parts, states, steps_left, actions=None):
        states = np.array(states, float)
        return Sum(parts).with_cost(self.space, states, actions, np.broadcast_to(steps_left, len(states)))[0]

    def brute_force(self, others=(), outcomes=None):
        sampler, seen = reference.simulator(*self.files, reference.Branching), set()

        def limited(state, action):
            seen.add(state)
            if len(seen) > MOST_BRUTE_FORCE_STATES and not outcomes:
                raise reference.TooManyStates
            return (outcomes or sampler.outcomes)(state, self.space.listed[action])

        starts = [self.dynamics.start, *filter(sampler.is_valid, others)]
        return Solved(starts, len(self.space.listed), limited, self.objective.discount)

    def true_q(self, solved, policy=None, objective=None):
        """By steps left. Without a policy it is Q*."""
        objective, every = objective or self.objective, np.arange(len(solved.states))

        def value(q, steps):
            if policy is None:
                return q.max(axis=1)
            return q[every, policy.act(self.space, solved.array, np.full(len(every), steps))]

        if not objective.is_episode:
            return {objective.horizon: solved.iterate(lambda q: value(q, objective.horizon))}
        by_steps = {1: solved.rewards}
        for steps in range(1, objective.horizon):
            by_steps[steps + 1] = solved.backup(value(by_steps[steps], steps))
        return by_steps

    def check(self, solved, tight=None):
        """Sound at all of the brute force's states, and tight at those in `tight`, which default to all."""
        states, legal = solved.array, solved.legal
        optimum, other = self.explored.optimise(0, Erratic()), self.explored.evaluate(Erratic(), 0)
        best, earned, erratic = (self.true_q(solved, policy) for policy in (None, optimum.policy, Erratic()))
        is_tight = (np.ones(len(states), bool) if tight is None else tight)[:, None] & legal
        largest = max(np.abs(q[legal]).max(initial=1.0) for q in best.values())
        assert max(optimum.slack, other.slack) < 1e-5 * largest
        for steps in (*self.steps[:2], self.steps[-1]) if self.objective.is_episode else self.steps:
            lower, upper, lower_of_other = (
                self.q(parts, states, steps) for parts in (optimum.parts, optimum.upper_parts, other.parts)
            )
            assert all((np.isfinite(values) == legal).all() for values in (lower, lower_of_other))
            for below, above, slack in (
                (lower, earned[steps], optimum.slack),
                (best[steps], upper, optimum.slack),
                (lower, upper, optimum.slack),
                (lower_of_other, erratic[steps], other.slack),
            ):
                assert (below[legal] <= above[legal] + 1e-13 * largest).all()
                assert (above[is_tight] <= below[is_tight] + slack + 1e-13 * largest).all()
        if legal[0].any():
            self._check_the_start(solved, optimum, best[self.objective.horizon][0].max())

    def _check_the_start(self, solved, optimum, best):
        assert best - optimum.slack - 1e-12 <= optimum.start_value <= best + 1e-12
        assert best - 1e-12 <= optimum.start_ceiling <= best + optimum.slack + 1e-12
        horizon = self.objective.horizon
        episode = self.true_q(solved, Erratic(), Objective("episode", self.objective.discount, horizon))
        first = Erratic().act(self.space, solved.array[:1], np.array([horizon]))[0]
        assert self.explored.episode_return(Erratic(), 0) == pytest.approx(episode[horizon][0, first])
        counts = np.maximum(solved.legal.sum(axis=1), 1)
        random = solved.iterate(lambda q: q.sum(axis=1, where=solved.legal) / counts, horizon)
        assert self.explored.episode_return(None, 0) == pytest.approx(random[0].mean(where=solved.legal[0]))


@pytest.fixture(params=["stored Q", "lookahead"])
def either_form(request, monkeypatch):
    if request.param == "lookahead":
        monkeypatch.setattr(solving, "MOST_STORED_Q", 0)


def check_random_task(folder, seed):
    """Whether it had a step to take, and was small enough for brute force."""
    pair = RandomPair(seed, inexact=seed % 3 == 0)
    (_, instance), options = pair.write(folder)
    try:
        case = Case((options["target_domain"], instance), "episode" if seed % 2 else "discounted")
    except InputError as error:
        assert "no step can be taken" in error.cause
        return False
    try:
        solved = case.brute_force()
    except reference.TooManyStates:
        return False
    reachable = solved.states
    with suppress(reference.TooManyStates):
        solved = case.brute_force(pair.states(1))
    case.check(solved, np.array([case.explored.covers_all or state in reachable for state in solved.states]))
    return True


def test_random_tasks(tmp_path, either_form):
    first = 0 if solving.MOST_STORED_Q else 100
    assert sum(check_random_task(tmp_path, seed) for seed in range(first, first + 14)) >= 7


def flag(name):
    return f"{name} : {{ state-fluent, bool, default = false }};"


def whole(name, default=0):
    return f"{name} : {{ state-fluent, int, default = {default} }};"


COIN = "coin : { interm-fluent, bool };"
MODE = "mode : { state-fluent, mode-t, default = @a };"


def modes(*chances):
    return (
        "Discrete(mode-t, " + ", ".join(f"@{name} : {chance}" for name, chance in zip("abc", chances)) + ")"
    )


FEATURES = {
    "two fluents and the reward share a draw": (
        flag("p") + flag("q") + COIN,
        "coin = Bernoulli(0.3 + 0.4 * go); p' = coin; q' = ~coin | (p ^ Bernoulli(0.5));",
        "3 * (p' ^ q') + coin * p' - q - 0.2 * go",
    ),
    "one draw is read twice in a formula": (
        flag("p") + COIN,
        "coin = Bernoulli(0.3); p' = if (coin | go) then (coin ^ Bernoulli(0.6)) else ~p;",
        "p + (if (coin) then 2 * coin else -1)",
    ),
    "independent draws under and, or and if": (
        flag("p"),
        "p' = if (Bernoulli(0.3)) then Bernoulli(0.2) | Bernoulli(0.5 * go) else ~(p ^ Bernoulli(0.9));",
        "p - Bernoulli(0.2) * Bernoulli(0.5) * go / 2",
    ),
    "a chance is itself drawn": (
        flag("p"),
        "p' = Bernoulli(0.1 + 0.5 * Bernoulli(0.4) + 0.3 * (go ^ p));",
        "p - 0.1 * go",
    ),
    "draws in the branches of a switch": (
        MODE,
        f"mode' = switch (mode) {{ case @a : if (go) then {modes(0.5, 0.5, 0)} else @c,"
        f" case @b : {modes(0.125, 0.25, 0.625)}, default : {modes('0.5 * go', 0.25, '0.75 - 0.5 * go')} }};",
        "(mode == @b) - 2 * (mode' == @c)",
    ),
    "reals that are not linear": (
        real("x", 0.7),
        "x' = round[10 * sin[x * x + go + Bernoulli(0.25)]] / 10;",
        "exp[x] - pow[x' - 0.3, 2]",
    ),
    "three steps of a tenth pass 0.3": (
        real("x"),
        "x' = if (x > 0.3) then 0.0 else x + 0.1 * go;",
        "x > 0.3",
    ),
    "the end by termination, an invariant or no legal action": (
        whole("n", 1),
        "n' = n + go + Bernoulli(0.5) - 2 * Bernoulli(0.2);",
        "n - 1.5",
        within(-1, 5, "n") + "termination { n == 4; }; action-preconditions { n ~= 0; go => n < 3; };",
    ),
}


@pytest.mark.parametrize("objective", ["episode", "discounted"])
@pytest.mark.parametrize("feature", FEATURES)
def test_features(tmp_path, feature, objective, either_form):
    case = Case(write_task(tmp_path, *FEATURES[feature], types="mode-t : {@a, @b, @c};"), objective)
    case.check(case.brute_force())


def test_q_in_a_terminal_state_is_that_of_one_more_step(tmp_path):
    task = real("x"), "x' = min[4.0, x + 1];", "x + go", "termination { x == 2; };"
    case = Case(write_task(tmp_path, *task, settings="discount = 1.0;"))
    assert case.q(case.explored.optimise(0).parts, [[2.0]], 3)[0] == pytest.approx([2 + 4 + 5, 3 + 4 + 5])


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        ("Poisson(1.5 + n / 4)", lambda n: stats.poisson(1.5 + n / 4)),
        ("Binomial(n, 0.4)", lambda n: stats.binom(n, 0.4)),
        ("Geometric(0.6)", lambda n: stats.geom(0.6)),
        ("NegativeBinomial(2.0, 0.7)", lambda n: stats.nbinom(2, 0.7)),
    ],
)
def test_counting_draws(tmp_path, draw, distribution, either_form):
    def outcomes(state, action):
        (n,), order, demands = state, 4 * len(action), np.arange(60)
        return [
            (chance, -0.3 * n - 2 * max(0, demand - n) - order, (min(8, max(0, n - demand) + order),))
            for demand, chance in zip(demands, distribution(n).pmf(demands))
        ]

    files = write_task(
        tmp_path,
        whole("n", 3) + "demand : { interm-fluent, int };",
        f"demand = {draw}; n' = min[8, max[0, n - demand] + 4 * go];",
        "-0.3 * n - 2 * max[0, demand - n] - 4 * go + Normal(0, 1 + n) * n",
        within(0, 8, "n"),
    )
    case = Case(files)
    assert case.explored.covers_all
    case.check(case.brute_force([(float(n),) for n in range(9)], outcomes))


def test_states_by_depth_where_only_the_horizon_bounds_them(tmp_path, either_form):
    """The doubling also makes rewards past the horizon huge, which must not widen the slack."""
    case = Case(write_task(tmp_path, real("x", 1.0), "x' = if (go) then 2 * x else x;", "-x / 4096 + go"))
    optimum = case.explored.optimise(0)

    def best(x, steps):
        return max(q(x, steps)) if steps else 0.0

    def q(x, steps):
        return [-x / 4096 + go + 0.9 * best(x * (1 + go), steps - 1) for go in (0, 1)]

    assert not case.explored.is_closed and optimum.slack < 1e-6
    for depth, steps in itertools.product((0, 5, 11, 17, 900), (1, 7, 12)):
        lower, upper = (
            case.q(parts, [[2.0**depth]], steps)[0] for parts in (optimum.parts, optimum.upper_parts)
        )
        truth = np.array(q(2.0**depth, steps))
        assert np.isfinite(lower).all() and (upper >= truth).all()
        assert (lower <= truth).all() or truth.max() < -3e38
        assert depth + steps > 12 or (upper - lower <= optimum.slack).all()


def test_a_discounted_task_that_never_closes(tmp_path):
    case = Case(write_task(tmp_path, whole("n"), "n' = n + go;", "mod[n, 3] - 0.5 * go"), "discounted")
    optimum, best = case.explored.optimise(0), -0.5 + 0.9 * 0.5 + 0.81 * 2 / 0.1
    assert (
        best - optimum.slack <= optimum.start_value <= best <= optimum.start_ceiling <= best + optimum.slack
    )
    assert not case.explored.is_closed and optimum.slack < 1e-3 * best


def test_an_undefined_reward_matters_only_where_the_start_can_reach_it(tmp_path):
    task = whole("n", 2), "n' = max[LEAST, n - go];", "1.0 / n", within(0, 2, "n")
    safe, unsafe = (
        Case(write_task(tmp_path, *(text.replace("LEAST", least) for text in task))) for least in "10"
    )
    assert safe.explored.optimise(0).start_value == pytest.approx(0.5 + sum(0.9**t for t in range(1, 12)))
    with pytest.raises(NotSymbolic, match="not a finite number"):
        unsafe.explored.optimise(0)


def test_ties_go_to_the_incumbent_and_so_do_unknown_states(tmp_path):
    class Going(Policy):
        def act(self, space, states, steps_left):
            return np.ones(len(states), int)

    case = Case(write_task(tmp_path, real("x"), "x' = 1 - x;", "-x * go"))
    states, steps = np.array([[0.0], [1.0], [0.5]]), np.full(3, 12)
    with_incumbent, alone = case.explored.optimise(0, Going()), case.explored.optimise(0)
    assert with_incumbent.policy.act(case.space, states, steps).tolist() == [1, 0, 1]
    assert alone.policy.act(case.space, states, steps).tolist() == [0, 0, 0]
    assert [array.tolist() for array in with_incumbent.stationary] == [[[0.0], [1.0]], [1, 0]]


@pytest.mark.parametrize(
    ("cpf", "reward", "cause"),
    [
        ("x' = Normal(x, 1);", "x", "Normal"),
        ("x' = x;", "abs[Uniform(0, 1) - x]", "Uniform"),
        ("x' = 0.37 * x + Bernoulli(0.5) + 0.11 * Bernoulli(0.5) + 0.013 * go;", "x", "size budget"),
    ],
)
def test_refusals_name_their_cause(tmp_path, cpf, reward, cause):
    with pytest.raises(NotSymbolic, match=cause):
        Case(write_task(tmp_path, real("x"), cpf, reward)).explored.optimise(0)


@pytest.mark.parametrize(
    ("name", "number"),
    [("SysAdmin_MDP_ippc2011", 5), ("Traffic_MDP_ippc2014", 5), ("Wildfire_MDP_ippc2014", 5)],
)
def test_a_large_task_is_refused_before_much_is_spent(name, number, monkeypatch):
    spent, spend = [], solving.Budget.spend
    monkeypatch.setattr(
        solving.Budget, "spend", lambda budget, size: spent.append(size) or spend(budget, size)
    )
    with pytest.raises(NotSymbolic, match="size budget"):
        Case(PROBLEMS[name].numbered(number).files).explored.optimise(0)
    assert sum(spent) < solving.Budget(1.0, 40).limit / 10


def test_ten_fluents_drawn_one_at_a_time_match_their_joint_outcomes():
    case = Case(PROBLEMS["SysAdmin_MDP_ippc2011"].numbered(1).files)
    optimum, sampler = case.explored.optimise(0), reference.simulator(*case.files, reference.Branching)
    state, action = (1.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0, 0.0, 1.0, 1.0), 2
    chances, rewards, following = map(
        np.array, zip(*joint_outcomes(sampler, state, case.space.listed[action]))
    )
    backed_up = chances @ (rewards + case.q(optimum.parts, following, 39).max(axis=1))
    assert case.q(optimum.parts, [state], 40)[0, action] == pytest.approx(backed_up, abs=2 * optimum.slack)


def joint_outcomes(sampler, state, action):
    """From the domain's rule, since pyRDDLGym draws for every computer in each of two branches."""
    links = np.asarray(sampler.init_values["CONNECTED"])
    running, rebooted = np.array(state), sampler.prepare_actions_for_sim(action)["reboot"]
    stays = 0.45 + 0.5 * (1 + running @ links) / (1 + links.sum(axis=0))
    chances = np.where(rebooted, 1.0, np.where(running, stays, float(sampler.init_values["REBOOT-PROB"])))
    for following in itertools.product((0.0, 1.0), repeat=len(state)):
        yield (
            np.where(following, chances, 1 - chances).prod(),
            running.sum() - 0.75 * rebooted.sum(),
            following,
        )


@pytest.mark.parametrize("name", ["Navigation_MDP_ippc2011", "TriangleTireworld_MDP_ippc2014"])
def test_the_written_files_earn_what_they_claim(name, either_form):
    """Navigation 10 has 100 fluents, so its states take two words."""
    case = Case(PROBLEMS[name].numbered(10 if name.startswith("Navigation") else 3).files)
    optimum, task = case.explored.optimise(0), (case.dynamics, case.objective)
    lower = Greatest([Sum(optimum.parts)])
    bounds = Bounds(optimum.policy, lower, lower, "proven", optimum.slack, Sum(optimum.upper_parts))
    bound = load_module(lower_bound_source(bounds, *task, []), "lower_bound.py")
    policy = load_module(policy_source(optimum.policy, *task), "policy.py")
    simulator = load_simulator(case.dynamics, case.pair.target_reward, case.objective)
    earned = returns(
        simulator, simulator.reset(4000), policy.act, noise_from(np.random.default_rng(0), simulator, 4000)
    )
    assert abs(earned.mean() - optimum.start_value) < 4 * earned.std() / np.sqrt(len(earned))
    states = case.explored.states
    steps = np.random.default_rng(0).integers(1, 41, len(states))
    values, actions = bound.lower_bound(states, steps_left=steps), policy.act(states, steps)
    assert bound.lower_bound(states, actions, steps) == pytest.approx(values.max(axis=1), abs=optimum.slack)
    assert np.abs(bound.upper_bound(states, steps_left=steps) - values).max() <= optimum.slack
    assert bound.lower_bound(states[:0]).shape == (0, len(bound.ACTIONS))


@pytest.mark.parametrize(
    ("domain", "target", "source_optimum", "random"),
    [("pick_and_place", "negative", 4.0986, -0.0118), ("powergen", "positive", 41.4372, 10.7644)],
)
def test_two_rewards_share_an_exploration(domain, target, source_optimum, random):
    explored = Case(bundled(domain, target), "discounted").explored
    assert explored.episode_return(explored.optimise(1).policy, 1) == pytest.approx(source_optimum, abs=1e-4)
    assert explored.episode_return(None, 0) == pytest.approx(random, abs=1e-4)


@pytest.mark.parametrize("target", ["positive", "negative"])
@pytest.mark.parametrize("domain", hand_models.MODELS)
def test_the_bundled_pairs_at_every_reachable_state(domain, target):
    case = Case(bundled(domain, target))
    solved = hand_models.solve(domain, getattr(hand_models.MODELS[domain], target), case.space.listed)
    case.check(solved)


def test_lookahead_takes_real_actions_and_any_values(tmp_path):
    class Square(StateValues):
        def of(self, space, states):
            return lambda steps_left: steps_left * states[:, 0] ** 2

    case = Case(
        write_task(
            tmp_path,
            real("x") + "push : { action-fluent, real, default = 0.0 };",
            "x' = x + push * Bernoulli(0.25 + 0.5 * go);",
            "Normal(x, 1) - abs[push]",
            "termination { x > 2; };",
        )
    )
    part = StepModel(case.dynamics, [case.pair.target_reward], case.objective).lookahead(0, Square())
    states, actions = np.array([[1.0], [1.0], [1.0]]), np.array([[0, 0.5], [1, 2.0], [1, 2.0]])
    expected = [0.5 + 0.9 * 2 * (0.25 * 1.5**2 + 0.75), -1 + 0.9 * 4 * 0.25, -1]
    assert part.values(case.space, states, actions, np.array([3, 5, 1])) == pytest.approx(expected)


def test_numbering_agrees_with_a_dict():
    generator, numbering, seen = np.random.default_rng(0), Numbering(2), {}
    for count in (0, 1, 300, 20_000, 5):
        keys = generator.integers(100, size=(2, count)).astype(float).view(np.uint64)
        numbers = numbering.add(keys)
        assert (numbering.keys[:, numbers] == keys).all()
        assert all(seen.setdefault(tuple(key), number) == number for key, number in zip(keys.T, numbers))
    assert numbering.count == len(seen)
