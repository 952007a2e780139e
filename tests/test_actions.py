"""Actions that cannot be listed: pyRDDLGym, with enforcement on, is the judge of what is legal."""

import itertools
import tracemalloc

import numpy as np
import pytest

from corpus import PROBLEMS
from helpers import write_task
from rddl_transfer.emit.modules import load_simulator
from rddl_transfer.errors import InputError, LimitError
from rddl_transfer.language.files import read_pair
from rddl_transfer.model.diff import pair_tasks
from rddl_transfer.model.dynamics import ground_dynamics
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.simulation.reference import make_env, quietly

UNLISTED = """Bicycle_physics CartPole_Continuous_gym Epidemic HVAC HVAC_ippc2023 Intruders_Continuous
Logistics_rddlsim MarsRover_ippc2023 MountainCar_Continuous_gym MountainCar_ippc2023 Navigation_Continuous
Pendulum_gym Pizza_rddlsim PowerGen_Continuous PowerGen_ippc2023 Quadcopter_physics RaceCar_ippc2023
Reacher_physics Reservoir_Continuous Reservoir_ippc2023 SupplyChain_or TrafficBLX_ComplexPhases UAV_Continuous
UAV_Mixed UAV_ippc2023 Workforce_rddlsim Zombies_arcade""".split()  # noqa: SIM905

FLUENTS = """
    x : { state-fluent, real, default = 2.5 };  wet : { state-fluent, bool, default = false };
    flow(o) : { action-fluent, real, default = 0.0 };  pick(o) : { action-fluent, bool, default = false };
    n : { action-fluent, int, default = 0 };  m : { action-fluent, int, default = 0 };
    hue : { action-fluent, colour, default = @red };  W(o) : { non-fluent, real, default = 1.0 };
"""
PRECONDITIONS = {
    "state bounds": "forall_{?i : o} [flow(?i) <= x ^ flow(?i) >= -x / 3]; n <= x; n >= -x",
    "strict bounds": "forall_{?i : o} [flow(?i) > 0 ^ flow(?i) < x]; n < x; m > floor[x]",
    "guarded bounds": "wet => n >= 3; ~wet => (n < 2 ^ flow(@o1) == x); go => wet; ~wet => pick(@o2)",
    "budget": "forall_{?i : o} [flow(?i) >= 0]; (sum_{?i : o} [W(?i) * flow(?i)]) <= x",
    "demand": "forall_{?i : o} [flow(?i) >= 0]; (sum_{?i : o} [W(?i) * flow(?i)]) > 100 * x",
    "shares": "forall_{?i : o} [flow(?i) >= 0 ^ flow(?i) <= 1]; (sum_{?i : o} [flow(?i)]) == 1",
    "exactly one": "(sum_{?i : o} [pick(?i)]) == 1; pick(@o1) => wet",
    "switches": "forall_{?i : o} [flow(?i) >= 0 ^ flow(?i) <= 5 * pick(?i)]; (sum_{?i : o} [flow(?i)]) >= x",
    "whole sum": "n >= 0; m >= 0; 3 * n + 5 * m == 30 + floor[x]",
    "ring": "pow[flow(@o1), 2] + pow[flow(@o2), 2] <= 9; pow[flow(@o1), 2] + pow[flow(@o2), 2] >= x",
    "order": "flow(@o1) < flow(@o2); flow(@o2) < flow(@o3); flow(@o3) + n <= x",
    "enum": "hue ~= @red; (hue == @blue) => (wet ^ go); n ~= 0",
    "undefined": "sqrt[flow(@o1)] + flow(@o2) <= x",
}


def grounded(files):
    inputs = read_pair(files)
    pair = pair_tasks(inputs.source, inputs.target)
    return pair, ground_dynamics(pair.target)


def simulator_of(files):
    pair, dynamics = grounded(files)
    objective = Objective("episode", dynamics.task.discount, dynamics.task.horizon)
    return load_simulator(dynamics, pair.target_reward, objective)


def enforcing_env(files):
    env = make_env(*(path.read_bytes() for path in files), "the task")
    env.enforce_action_constraints = True
    return env


def constrained(folder, preconditions, most="pos-inf", fluents=FLUENTS):
    return write_task(
        folder, fluents, "x' = Uniform(0.5, 8); wet' = Bernoulli(0.5);", "x",
        f"action-preconditions {{ {preconditions}; }};",
        types="o : {@o1, @o2, @o3, @o4}; colour : {@red, @green, @blue};",
        values="W(@o2) = 0.3; W(@o3) = 7.0;", settings=f"discount = 1.0; max-nondef-actions = {most};",
    )  # fmt: skip


def wild_wishes(generator, space, count):
    shape = (count, len(space.low))
    wishes = generator.normal(size=shape) * 10.0 ** generator.integers(-1, 3, (count, 1))
    wishes[generator.random(shape) < 0.02] = np.nan
    return wishes


def reference_allows(env, space, state, action):
    sampler = env.sampler
    sampler.subs |= {"x": np.float64(state[0]), "wet": np.bool_(state[1])}
    prepared = sampler.prepare_actions_for_sim(space.as_dict(action))
    fits = len(space.as_dict(action)) <= env.max_allowed_actions
    with quietly():
        return fits and sampler.check_action_preconditions(prepared, silent=True)


@pytest.mark.parametrize("name", UNLISTED)
def test_pyrddlgym_takes_the_actions_of_each_public_problem(name):
    simulator, env = simulator_of(PROBLEMS[name].files), enforcing_env(PROBLEMS[name].files)
    space, generator = simulator.ACTION_SPACE, np.random.default_rng(0)
    assert simulator.ACTIONS is None
    observation, _ = env.reset(seed=0)
    for step in range(12):
        states = simulator.encode([observation])
        choices = [
            space.idle(states),
            space.random(states, generator),
            space.repaired(states, wild_wishes(generator, space, 1)),
        ]
        (action,) = choices[step % 3]
        assert space.is_legal(states, action[None]).all()
        with quietly():
            observation, _, *ended = env.step(space.as_dict(action))
        if any(ended):
            observation, _ = env.reset(seed=step)


@pytest.mark.parametrize("most", ["pos-inf", 5])
@pytest.mark.parametrize("name", PRECONDITIONS)
def test_repaired_actions_are_legal_and_depend_on_their_row_alone(tmp_path, name, most):
    files = constrained(tmp_path, PRECONDITIONS[name], most)
    space, env, generator = simulator_of(files).ACTION_SPACE, enforcing_env(files), np.random.default_rng(1)
    states = np.column_stack([generator.uniform(0.5, 8, 60), generator.integers(2, size=60)])
    states[:10, 0] = np.ceil(states[:10, 0])
    wishes = wild_wishes(generator, space, 60)
    actions = space.repaired(states, wishes)
    assert all(reference_allows(env, space, *row) for row in zip(states, actions))
    assert space.is_legal(states, actions).all() and space.can_act(states).all()
    assert (space.repaired(states, actions) == actions).all()
    for row in range(0, 60, 12):
        assert (space.repaired(states[row : row + 1], wishes[row : row + 1]) == actions[row]).all()
    # Legal actions in other states, which are often just illegal.
    shifted = np.roll(actions, 1, axis=0)
    expected = [reference_allows(env, space, *row) for row in zip(states, shifted)]
    assert space.is_legal(states, shifted).tolist() == expected


def test_a_repair_keeps_the_stronger_wishes(tmp_path):
    rules = f"{PRECONDITIONS['budget']}; (sum_{{?i : o}} [pick(?i)]) == 1"
    space = simulator_of(constrained(tmp_path, rules)).ACTION_SPACE
    wishes = [
        {"flow___o1": 6.0, "flow___o4": 2.0, "pick___o2": 0.6, "pick___o3": 0.9, "n": 2.2},
        {"flow___o1": 1.0, "pick___o1": -2.0, "pick___o2": 0.1, "pick___o4": 0.3},
    ]
    repaired = space.repaired(np.array([[4.0, 0.0]] * 2), space.from_dicts(wishes))
    expected = [{"flow___o1": 3, "flow___o4": 1, "pick___o3": 1, "n": 2}, {"flow___o1": 1, "pick___o4": 1}]
    assert repaired == pytest.approx(space.from_dicts(expected), abs=2e-3)


def test_a_wish_from_which_the_search_finds_nothing_still_gets_a_legal_action(tmp_path):
    """No int has the square 2, but from far away that looks like the nearer way out."""
    rules = "flow(@o1) + flow(@o2) == 3 | (abs[flow(@o1)] > 50 ^ pow[n, 2] == 2)"
    space = simulator_of(constrained(tmp_path, rules)).ACTION_SPACE
    states = np.array([[4.0, 0.0]])
    wishes = space.from_dicts([{"flow___o1": 1e9, "flow___o2": 1e9, "n": 1}])
    assert space.can_act(states).all() and space.is_legal(states, space.repaired(states, wishes)).all()


def test_a_state_without_a_legal_action_is_known(tmp_path):
    space = simulator_of(
        constrained(tmp_path, "n >= 3; n <= x; flow(@o1) + flow(@o2) <= 1; wet")
    ).ACTION_SPACE
    assert space.can_act(np.array([[2.5, 1], [3.5, 1], [3.5, 0]])).tolist() == [False, True, False]


def test_listed_actions_are_those_that_brute_force_finds(tmp_path):
    fluents = FLUENTS.replace("flow(o) : { action-fluent, real, default = 0.0 };", "")
    rules = "n >= -1; n <= 2; m >= 0; m < 3; (sum_{?i : o} [pick(?i)]) + n <= m; (hue == @blue) => go"
    listed = grounded(constrained(tmp_path, rules, 4, fluents))[1].joint_actions
    expected = {
        (go, *picks, n, m, hue)
        for go, *picks, n, m, hue in itertools.product(*[(0, 1)] * 5, range(-1, 3), range(3), range(3))
        if sum(picks) + n <= m and (hue != 2 or go) and np.count_nonzero([go, *picks, n, m, hue]) <= 4
    }
    assert len(listed) == len(expected) and set(map(tuple, listed)) == expected
    assert (np.diff(np.count_nonzero(listed, axis=1)) >= 0).all()


@pytest.mark.parametrize(("bools", "count"), [(13, 16_384), (14, None), (300, None)])
def test_the_list_ends_at_its_limit_and_takes_little_memory(tmp_path, bools, count):
    fluents = (
        "x : { state-fluent, bool, default = false }; act(o) : { action-fluent, bool, default = false };"
    )
    objects = f"o : {{{', '.join(f'o{index}' for index in range(bools))}}};"
    files = write_task(tmp_path, fluents, "x' = go;", "x", types="o : object;", objects=objects)
    tracemalloc.start()
    listed = grounded(files)[1].joint_actions
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (None if listed is None else len(listed)) == count and peak < 2**26


def test_too_many_fluents_are_refused(tmp_path):
    objects = f"o : {{{', '.join(f'o{index}' for index in range(160))}}};"
    fluents = "x(o, o) : { state-fluent, bool, default = false };"
    files = write_task(tmp_path, fluents, "x'(?i, ?j) = go;", "go", types="o : object;", objects=objects)
    with pytest.raises(LimitError, match="25,600 ground state-fluents are over the size limit of 25,000"):
        grounded(files)


def test_a_start_that_is_terminal_is_refused_with_its_place(tmp_path):
    state = "x : { state-fluent, int, default = 3 };"
    files = write_task(tmp_path, state, "x' = x + go;", "x", "termination {\nx > 9;\nx >= 3; };")
    line = files[0].read_text().splitlines().index("x >= 3; };") + 1
    with pytest.raises(InputError, match=rf"domain.rddl:{line}:.*start state meets this termination"):
        grounded(files)
