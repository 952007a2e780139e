"""Functions and agents are read as pyRDDLGym would run them, or refused."""

import numpy as np
import pytest
from pyRDDLGym.core.policy import BaseAgent, RandomAgent

from rddl_transfer import InputError
from teaching import assert_acts_as_in, depot, pump, rddl_env, source_task, spy, teacher_of, walker


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return depot(tmp_path_factory.mktemp("depot"))


@pytest.fixture(scope="module")
def task(files):
    return source_task(*files)


class Ground(BaseAgent):
    def sample_action(self, seen):
        if seen["mode"] == "slow" and seen["stock___b2"] == 2:
            return {"pick": "fast"}
        return {"flip___a1__b3": np.array(~seen["lit___a1__b3"])}


class Tensors(BaseAgent):
    use_tensor_obs = True
    flips = np.zeros((2, 3), int)

    def sample_action(self, seen):
        self.flips[:] = 0
        self.flips.flat[seen["lit"].argmin()] = seen["x"][0] < 1.5
        return {"flip": self.flips, "go": seen["x"][0] >= 1.5}


class Plan(BaseAgent):
    def reset(self):
        self.left, self.log = [True, False, False] * 4, []

    def sample_action(self, seen):
        self.log.append(seen)
        return {"go": self.left.pop() and seen["x"] < 1.2}


class Wrapping(BaseAgent):
    def __init__(self):
        self.inner = Plan()
        self.reset, self.step = self.inner.reset, 0

    def sample_action(self, seen):
        return self.inner.sample_action(seen)


class Sticky(BaseAgent):
    def reset(self):
        self.is_on = False

    def sample_action(self, seen):
        self.is_on = seen["x"] < 0.8 or (self.is_on and seen["x"] < 2)
        return {"go": self.is_on}


@pytest.mark.parametrize("kind", [Ground, Tensors, Plan, Wrapping])
def test_an_agent_acts_as_in_pyrddlgym(files, task, kind):
    env = rddl_env(files, vectorized=kind.use_tensor_obs)
    steps = spy(env)
    kind().evaluate(env, episodes=5, seed=0)
    teacher = teacher_of(kind(), task)
    assert_acts_as_in(steps, teacher, task)
    assert teacher.reads_the_clock == (kind in (Plan, Wrapping))
    if kind is Ground:
        assert_acts_as_in(steps, teacher_of(lambda seen: kind().sample_action(seen), task), task)


def test_an_agent_that_remembers_or_draws_is_refused(files, task):
    with pytest.raises(InputError, match="more than the state and the number of the step"):
        teacher_of(Sticky(), task)
    with pytest.raises(InputError, match="random"):
        teacher_of(RandomAgent(rddl_env(files).action_space, seed=0), task)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda seen: {"og": True}, "unknown action fluent from the policy: 'og'"),
        (lambda seen: {"go": True, "flip___a1__b1": True}, "max-nondef-actions is 1"),
        (lambda seen: {"go": "false"}, "which is no bool"),
        (lambda seen: {"go": None}, "which is no bool"),
        (lambda seen: {"pick": "quick"}, "which is no m"),
        (lambda seen: {"pick": 2}, "which is no m"),
        (lambda seen: {"flip": np.zeros((3, 2))}, r"of shape \(2, 3\)"),
        (lambda seen: None, "it gave None"),
        (lambda states: np.full(len(states), -1), "indices 0 to 8"),
        (lambda states: np.full(len(states), 0.5), "indices 0 to 8"),
        (lambda states: np.zeros((len(states), 4)), "it gave shape"),
        (lambda states: np.full((len(states), 9), np.nan), "NaN"),
        (lambda state: state[0] < 1, "it gave shape"),
        (lambda state: np.argmin(state), "it gave shape"),
        (Ground, "pass an instance"),
        (3, "found int"),
    ],
)
def test_an_answer_that_is_no_action(task, policy, message):
    with pytest.raises(InputError, match=message):
        teacher_of(policy, task)


@pytest.mark.parametrize(
    ("policy", "error", "message"),
    [
        (lambda seen: {"go": seen["y"] > 1}, KeyError, "'y'"),
        (lambda seen: {"go": seen["x"].missing}, AttributeError, "missing"),
        (lambda states: states[:, 99] > 1, IndexError, "99"),
        (lambda states: np.zeros(len(states)) + states.missing, AttributeError, "ndarray"),
    ],
)
def test_its_own_exception_reaches_the_user(task, policy, error, message):
    with pytest.raises(error, match=message):
        teacher_of(policy, task)


def test_a_callable_cannot_change_our_states(tmp_path):
    def careless(states):
        states -= 3
        return states[:, 0] < 0

    task = source_task(*walker(tmp_path))
    states = np.arange(7.0)[:, None]
    assert teacher_of(careless, task).wish(states, None).tolist() == [1, 1, 1, 0, 0, 0, 0]
    assert states.ravel().tolist() == list(range(7)) and task.states.min() == 0


def test_rows_for_actions_that_cannot_be_listed(tmp_path):
    task = source_task(*pump(tmp_path))
    states, expected = np.array([[4.0, 8.0]]), {"go": 0, "flow___t1": 1.0, "flow___t2": 2.0}
    for policy in (
        lambda states: np.column_stack([np.zeros(len(states)), states / 4]),
        lambda seen: {"flow": np.array([seen["water___t1"], seen["water___t2"]]) / 4},
    ):
        (row,) = teacher_of(policy, task).wish(states, np.array([1]))
        assert dict(zip(task.simulator.ACTION_FLUENTS, row)) == expected
    with pytest.raises(InputError, match="it gave shape"):
        teacher_of(lambda states: states / 4, task)


@pytest.mark.parametrize("plan", ["JaxDeepReactivePolicy", "JaxStraightLinePlan"])
def test_a_jaxplan_controller(tmp_path, task, plan):
    import jax
    from pyRDDLGym_jax.core import planner as jaxplan

    files = pump(tmp_path)
    env, key = rddl_env(files, vectorized=True), jax.random.PRNGKey(0)
    options = {"topology": [4]} if plan == "JaxDeepReactivePolicy" else {}
    planner = jaxplan.JaxBackpropPlanner(env.model, getattr(jaxplan, plan)(**options), 2, pgpe=None)
    controller = jaxplan.JaxOfflineController(
        planner, key, epochs=3, print_summary=False, print_progress=False
    )
    steps, own_task = spy(env), source_task(*files)
    controller.evaluate(env, episodes=2, seed=0)
    teacher = teacher_of(controller, own_task)
    assert_acts_as_in(steps, teacher, own_task)
    assert teacher.reads_the_clock == (plan == "JaxStraightLinePlan")
    with pytest.raises(InputError, match="for another task"):
        teacher_of(controller, task)
    with pytest.raises(InputError, match="pass a JaxOfflineController"):
        teacher_of(jaxplan.JaxOnlineController(planner, key), own_task)
