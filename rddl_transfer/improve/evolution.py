"""An evolution strategy on a controller's weights (Salimans et al., 2017).

Each member changes each layer by the product of two random vectors. So the whole population shares one
product of matrices, and a member costs little more than its episode.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from rddl_transfer.codegen.functions import Function
from rddl_transfer.improve.goals import Approach
from rddl_transfer.improve.trials import Trials
from rddl_transfer.improve.work import MICROSECONDS_PER_PRODUCT, call_cost
from rddl_transfer.runtime.controller import KNOTS, Controller

# The step of the weights, in units of the members' spread, and how much of the last step it keeps.
PACE, MOMENTUM = 2.5, 0.7
# Outputs shrink by this share for each unit of spread. Else they drift past a bound and stay there.
DECAY = 0.05
# A pair's lead counts up to this quantile of the leads that are not 0, so that one disaster cannot decide.
LARGEST_LEAD = 0.8
# Making an input, or changing what a layer does with it, for one member.
MICROSECONDS_PER_INPUT = 2e-3


class Change(NamedTuple):
    """Member n adds `outer(after[:, n], before[:, n])` to a layer."""

    after: np.ndarray
    before: np.ndarray

    def applied(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return weights @ inputs + self.after * np.einsum("in,in->n", self.before, inputs)

    def mixed(self, shares: np.ndarray) -> np.ndarray:
        return (self.after * shares.astype(np.float32)) @ self.before.T


class Lineage:
    """A controller that evolves, and the best member that it has had."""

    def __init__(self, controller: Controller, spread: float) -> None:
        self.controller, self.spread = controller, spread
        self.best_member, self._best_return = controller, -np.inf
        self._velocities = [np.zeros_like(controller.hidden), np.zeros_like(controller.output)]
        sensors, (width, _) = controller.sensors, controller.hidden.shape
        # The state, the clock and the hidden layer each get the same share of a change.
        self._input_weights = np.concatenate(
            [np.full(sensors.encoder.size, sensors.encoder.size**-0.5), np.ones(KNOTS), [0.7]]
        )
        weights = np.concatenate([self._input_weights, np.full(width, width**-0.5)])
        self._feature_weights = weights[-controller.output.shape[1] :]

    def generation(
        self,
        trials: Trials,
        pairs: int,
        spread: float,
        generator: np.random.Generator,
        approach: Approach | None = None,
    ) -> None:
        """The members of a pair have opposite changes and the same noise. An `approach` replaces returns."""
        now = self.controller
        first = _mirrored(len(now.hidden), self._input_weights, pairs, spread, generator)
        second = _mirrored(len(now.output), self._feature_weights, pairs, spread, generator)

        def act(states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
            inputs = now.sensors.inputs(states, steps_left, np.float32)
            hidden = np.maximum(first.applied(now.hidden, inputs), 0)
            features = np.concatenate([inputs, hidden])[-now.output.shape[1] :]
            return now.levers.actions(trials.space, states, second.applied(now.output, features), now.urge)

        returns = trials.returns(act, acting_cost(now, 2 * pairs), generator, pairs, 2, approach)
        if returns.max() > self._best_return:
            is_best = np.arange(2 * pairs) == returns.argmax()
            self.best_member = _moved(now, [first.mixed(is_best), second.mixed(is_best)])
            self._best_return = returns.max()
        fitness = -approach.nearest.reshape(returns.shape) if approach else returns
        shares = np.concatenate([_leads(fitness) * PACE / pairs, np.zeros(pairs)])
        for velocity, change in zip(self._velocities, (first, second)):
            velocity *= MOMENTUM
            velocity += change.mixed(shares)
        decay = DECAY * min(spread, 1) if shares.any() else 0.0
        self.controller = _moved(replace(now, output=now.output * (1 - decay)), self._velocities)


def acting_cost(controller: Controller, rows: int) -> float:
    """The microseconds of one decision for so many members."""
    products = controller.hidden.size + controller.output.size
    inputs = sum(controller.hidden.shape) + sum(controller.output.shape)
    cost = rows * (MICROSECONDS_PER_PRODUCT * products + MICROSECONDS_PER_INPUT * inputs)
    gains = controller.levers.gains
    return cost + (call_cost(cast(Function, gains), rows) if gains and controller.urge else 0.0)


def _mirrored(
    outputs: int, input_weights: np.ndarray, pairs: int, spread: float, generator: np.random.Generator
) -> Change:
    after = spread * generator.standard_normal((outputs, pairs))
    before = input_weights[:, None] * generator.standard_normal((len(input_weights), pairs)) / 2
    return Change(np.hstack([after, -after], dtype=np.float32), np.hstack([before, before], dtype=np.float32))


def _leads(fitness: np.ndarray) -> np.ndarray:
    """How far each pair's first member is ahead of its second, scaled to a mean square of 1."""
    with np.errstate(all="ignore"):
        leads = np.nan_to_num(fitness[0] - fitness[1])
    if not leads.any():
        return leads
    largest = np.quantile(abs(leads[leads != 0]), LARGEST_LEAD, method="lower")
    leads = leads.clip(-largest, largest) / largest
    return leads / np.sqrt(np.mean(leads**2))


def _moved(controller: Controller, steps: list[np.ndarray]) -> Controller:
    hidden, output = steps
    return replace(controller, hidden=controller.hidden + hidden, output=controller.output + output)
