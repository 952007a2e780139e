"""A pyRDDLGym agent as a teacher. It may count its steps, as a plan does, but remember nothing else."""

from __future__ import annotations

import copy
import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rddl_transfer.errors import InputError
from rddl_transfer.policy.callables import copied, remembering
from rddl_transfer.policy.dicts import Dicts
from rddl_transfer.policy.teachers import SourceTask, Teacher, same_actions

# The attributes that an agent changes in place as it goes. Anything else, such as a network, is shared.
CONTAINERS = (list, dict, set, deque, Iterator)
# So small an array is a counter or the last observation, and no table of weights.
LARGEST_COPIED_ARRAY = 1024
# Enough to notice an agent that remembers something in one step of a hundred.
PROBED_STEPS = 400


def agent_teacher(agent: Any, task: SourceTask) -> Teacher:
    report = {"kind": "agent", "origin": f"the agent {type(agent).__name__}"}
    replay = _Replay(agent, task)
    # Any sequence of states will do as an episode, since the agent must not care how it got to one.
    horizon = task.simulator.HORIZON
    count = horizon * math.ceil(PROBED_STEPS / horizon)
    states = np.resize(task.states, (count, task.states.shape[1]))
    steps_left = horizon - np.arange(count) % horizon
    forwards = replay.episodes(states)
    if not same_actions(forwards, replay.episodes(states)).all():
        raise InputError("the policy is random or stateful: it gives several actions in one state")
    backwards, afresh = replay.episodes(states[::-1])[::-1], replay.afresh(states)
    is_seen_to_count = not (same_actions(forwards, afresh).all() and same_actions(backwards, afresh).all())
    replay.record_steps(np.roll(states, 1, axis=0))
    if not is_seen_to_count and not replay.has_a_counter:
        return Teacher(report, remembering(replay.afresh))
    if not (
        same_actions(forwards, replay.at_steps(states, steps_left)).all()
        and same_actions(backwards, replay.at_steps(states, steps_left[::-1])).all()
    ):
        cause = "its action depends on more than the state and the number of the step"
        raise InputError(f"the policy is stateful: {cause}, and a bound cannot follow that")
    wish = remembering(replay.at_steps, reads_the_clock=True)
    return Teacher(report, wish, reads_the_clock=is_seen_to_count)


class _Replay:
    def __init__(self, agent: Any, task: SourceTask) -> None:
        self._agent, self._dicts, self._horizon = agent, Dicts(task), task.simulator.HORIZON
        self._before_step: list[Any] = []

    def episodes(self, states: np.ndarray) -> np.ndarray:
        """As an environment would ask: one step after another, and a reset at each horizon."""
        return self._ask(states, map(self._in_turn, range(len(states))))

    def afresh(self, states: np.ndarray, _: np.ndarray | None = None) -> np.ndarray:
        return self._ask(states, (self._in_turn(0) for _ in states))

    def record_steps(self, states: np.ndarray) -> None:
        def recorded(step: int) -> Any:
            self._before_step.append(twin_of(self._in_turn(step)))
            return self._agent

        self._ask(states[: self._horizon], map(recorded, range(self._horizon)))

    @property
    def has_a_counter(self) -> bool:
        """Whether a whole number in the agent moves. It may matter only in states that were not probed."""
        first, last = (getattr(self._before_step[step], "__dict__", {}) for step in (0, -1))
        return any(
            type(value) is int and not np.array_equal(value, last.get(name, ()))
            for name, value in first.items()
        )

    def at_steps(self, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        steps = np.maximum(self._horizon - steps_left, 0)
        return self._ask(states, (twin_of(self._before_step[step]) for step in steps))

    def _in_turn(self, step: int) -> Any:
        if step % self._horizon == 0 and hasattr(self._agent, "reset"):
            self._agent.reset()
        return self._agent

    def _ask(self, states: np.ndarray, agents: Iterator[Any]) -> np.ndarray:
        as_tensors = bool(getattr(self._agent, "use_tensor_obs", False))
        observations = self._dicts.observations(states, as_tensors=as_tensors)
        answers = [copied(agent.sample_action(seen)) for seen, agent in zip(observations, agents)]
        for answer in answers:
            if not isinstance(answer, Mapping):
                raise InputError(f"an agent's sample_action must give an action dict; it gave {answer!r:.80}")
        return self._dicts.actions(answers, is_strict=True)


def twin_of(agent: Any) -> Any:
    """A copy that can take a step without moving the original, at far less than the cost of a deep copy."""
    twin = copy.copy(agent)
    for name, value in getattr(agent, "__dict__", {}).items():
        if hasattr(value, "sample_action"):
            vars(twin)[name] = twin_of(value)
        elif isinstance(value, CONTAINERS) or (
            isinstance(value, np.ndarray) and value.size <= LARGEST_COPIED_ARRAY
        ):
            try:
                vars(twin)[name] = copy.copy(value)
            except TypeError:
                continue  # An open file or a generator stays shared, and the caller's check decides.
    return twin
