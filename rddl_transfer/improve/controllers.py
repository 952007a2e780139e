"""Where a controller comes from: new, or from the memory of an earlier search on the same dynamics."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rddl_transfer.improve.inputs import encoder_for
from rddl_transfer.improve.levers import levers_for, with_scales
from rddl_transfer.improve.task import Task
from rddl_transfer.improve.trials import Trials
from rddl_transfer.runtime.controller import KNOTS, Controller, Levers, Sensors
from rddl_transfer.simulation.episodes import Moment
from rddl_transfer.store.folders import Arrays

VERSION = 1
WIDTH = 32
# In a task with very many fluents the outputs read fewer of the inputs directly.
MOST_OUTPUT_WEIGHTS = 2**18
# The scales of states come from so many episodes, at so many moments each, less this share at each end.
WALKS, MOMENTS, OUTLIERS = 64, 40, 0.02


def first_controller(task: Task, trials: Trials, generator: np.random.Generator) -> Controller:
    """It takes the no-op in every state."""
    levers = with_scales(levers_for(task, trials), task, trials, generator)
    return blank_controller(task, levers, _walked_states(levers, trials, generator), WIDTH, generator)


def blank_controller(
    task: Task, levers: Levers, seen: np.ndarray, width: int, generator: np.random.Generator
) -> Controller:
    """Its inputs are standardised over the rows of `seen`."""
    objective, seen = task.simulator.OBJECTIVE, np.nan_to_num(seen)
    usual = seen.clip(*np.quantile(seen, [OUTLIERS, 1 - OUTLIERS], axis=0, method="nearest"))
    encoder = encoder_for(task.dynamics, objective, usual.T)
    sensors = Sensors(encoder)
    hidden = generator.standard_normal((width, sensors.size), np.float32) / (encoder.size + 2) ** 0.5
    outputs = len(levers.scales)
    features = min(sensors.size + width, max(MOST_OUTPUT_WEIGHTS // outputs, KNOTS + 1 + width))
    return Controller(sensors, levers, hidden, np.zeros((outputs, features), np.float32), urge=0.0)


def _walked_states(levers: Levers, trials: Trials, generator: np.random.Generator) -> np.ndarray:
    """The states of the better half of some episodes with random constant actions."""
    outputs = generator.normal(size=(len(levers.scales), WALKS)) * generator.random(WALKS)
    moments: list[Moment] = []

    def watch(moment: Moment) -> None:
        if (trials.simulator.HORIZON - moment.steps_left[0]) % max(trials.length // MOMENTS, 1) == 0:
            moments.append(moment)

    (returns,) = trials.returns(
        lambda states, _: levers.actions(trials.space, states, outputs.copy(), 0.0),
        0.0, generator, WALKS, watch=watch,
    )  # fmt: skip
    is_better = returns >= np.sort(returns)[WALKS // 2]
    return np.vstack([moment.states[moment.alive & is_better] for moment in moments])


def memory_of(controller: Controller) -> Arrays:
    return {
        "version": np.array(VERSION),
        "centres": controller.sensors.encoder.centres,
        "gains": controller.sensors.encoder.gains,
        "action_scales": controller.levers.scales,
        "hidden": controller.hidden,
        "output": controller.output,
        "urge": np.array(controller.urge),
    }


def recalled(like: Controller, memory: Arrays) -> Controller | None:
    """The controller in a memory, if it fits the task that `like` is for."""
    own = memory_of(like)
    if not all(
        name in memory
        and (memory[name].ndim, memory[name].dtype) == (array.ndim, array.dtype)
        and np.isfinite(memory[name]).all()
        for name, array in own.items()
    ):
        return None
    (width, inputs), (outputs, features) = memory["hidden"].shape, memory["output"].shape
    if (
        memory["version"] != VERSION
        or any(memory[name].shape != own[name].shape for name in ("centres", "gains", "action_scales"))
        or (inputs, outputs) != (like.sensors.size, len(like.output))
        or not 0 < width <= features <= inputs + width
    ):
        return None
    encoder = replace(like.sensors.encoder, centres=memory["centres"], gains=memory["gains"])
    return Controller(
        Sensors(encoder),
        replace(like.levers, scales=memory["action_scales"]),
        memory["hidden"],
        memory["output"],
        float(memory["urge"]),
    )
