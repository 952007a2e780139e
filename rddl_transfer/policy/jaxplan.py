"""A JaxPlan controller as a teacher, asked about many states at once."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from rddl_transfer.errors import InputError
from rddl_transfer.policy.dicts import Dicts
from rddl_transfer.policy.teachers import SourceTask, Teacher, same_actions

# JAX compiles anew for each size of batch, so all batches are padded to this one.
BATCH = 256


def jaxplan_teacher(controller: Any, task: SourceTask) -> Teacher:
    if not hasattr(controller, "params"):
        cause = "an online controller plans anew at each step, which is too slow and too random to copy"
        raise InputError(f"{cause}; pass a JaxOfflineController")
    planner, dicts, horizon = controller.planner, Dicts(task), task.simulator.HORIZON
    if getattr(planner.plan, "history_dependent", False):
        raise InputError("the policy is stateful: it reads the history, and a bound cannot follow that")
    dicts.check_model(planner.rddl, "this controller")
    controller.reset()

    def decide(key: Any, step: Any, state: Any) -> Any:
        return planner.test_policy(key, controller.params, controller.eval_hyperparams, step, state, {})

    decide_many, key = jax.jit(jax.vmap(decide, in_axes=(None, 0, 0))), jax.random.PRNGKey(0)

    def wish(states: np.ndarray, steps_left: np.ndarray, key: Any = key) -> np.ndarray:
        actions = []
        for first in range(0, len(states), BATCH):
            rows = np.arange(first, first + BATCH).clip(max=len(states) - 1)
            steps = np.maximum(horizon - steps_left[rows], 0)
            answer = decide_many(key, steps, dicts.tensors(states[rows], named_values=False))
            actions.append(dicts.from_tensors(answer, BATCH))
        return np.concatenate(actions)[: len(states)]

    states, steps_left = task.probes
    at_start = wish(states, steps_left)
    if not same_actions(at_start, wish(states, steps_left, jax.random.PRNGKey(1))).all():
        raise InputError("the policy is random: it gives several actions in one state")
    later = np.linspace(horizon, 1, len(states)).astype(int)
    reads_the_clock = not same_actions(at_start, wish(states, later)).all()
    origin = f"a JaxPlan {type(planner.plan).__name__.removeprefix('Jax')}"
    return Teacher({"kind": "jaxplan", "origin": origin}, wish, reads_the_clock=reads_the_clock)
