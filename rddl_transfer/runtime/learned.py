"""What `solve` learns where no exact solver fits. Arrays here have one column for each state."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.offers import Conjunctions, Offer
from rddl_transfer.runtime.parts import Part
from rddl_transfer.runtime.policies import Policy

# A network sees the end of the episode coming on these scales, in steps.
CLOCK_SCALES = np.array([[2.0], [8.0]])
CLOCK_INPUTS = len(CLOCK_SCALES) + 2
# A standardised number is cut off here, so that an infinite one does no harm.
LARGEST_INPUT = 1e4
# The names of each local layer's weights: for the site itself, for its neighbours, and the bias.
LOCAL_LAYERS = [(f"local_{n}", f"local_{n}_linked", f"local_{n}_bias") for n in range(1, 6)]
# So many states go through a network at once, which keeps its layers in the cache.
STATES_AT_ONCE = 384
# Single precision rounds a score differently from batch to batch, but by far less than this share of it.
CLOSE_CALL = 1e-4


@dataclass(frozen=True, eq=False)
class Encoder:
    """The inputs of a network: bools, tests for one value, numbers, conjunctions, the clock and a zero."""

    flags: np.ndarray
    tested: np.ndarray
    tested_values: np.ndarray
    numbers: np.ndarray
    centres: np.ndarray
    gains: np.ndarray
    conjunctions: Conjunctions
    horizon: int
    is_stationary: bool

    @property
    def size(self) -> int:
        return sum(map(len, (self.flags, self.tested, self.numbers, self.conjunctions.signs))) + CLOCK_INPUTS

    def inputs(self, fluents: np.ndarray, steps_left: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """`fluents` has a row for each state fluent."""
        blocks = [fluents[self.flags].astype(np.float32)]
        if len(self.tested):
            blocks.append(fluents[self.tested] == self.tested_values[:, None])
        if len(self.numbers):
            with np.errstate(all="ignore"):
                standard = (fluents[self.numbers] - self.centres[:, None]) * self.gains[:, None]
            standard = np.where(np.isnan(standard), 0.0, standard).clip(-LARGEST_INPUT, LARGEST_INPUT)
            blocks.append(2 * np.arcsinh(standard / 2))
        if len(self.conjunctions.signs):
            blocks.append(self.conjunctions.hold(blocks[0]))
        clock: np.ndarray = np.zeros((CLOCK_INPUTS, len(steps_left)), dtype)
        if self.is_stationary:
            # As at the start of an episode, so that a network carries over from one objective to the other.
            clock[-2] = 1
        else:
            clock[:-2] = np.exp(np.maximum((1 - steps_left) / CLOCK_SCALES, -20))
            clock[-2] = 2 * steps_left / self.horizon - 1
        return np.concatenate([*blocks, clock], dtype=dtype)


def network_outputs(weights: Mapping[str, Any], inputs: Any, rectify: Callable[[Any], Any]) -> Any:
    """The sum of a dense network and a local one. The arrays may be NumPy's or torch's.

    The local network has the same weights at each site, a tuple of objects that has fluents. Each of its
    layers also reads the sites that `links` joins to it.
    """
    hidden = inputs
    for layer in ("dense_1", "dense_2"):
        hidden = weights[layer] @ hidden
        hidden += weights[f"{layer}_bias"]
        hidden = rectify(hidden)
    outputs = weights["dense_out"] @ hidden + weights["dense_out_bias"]
    return outputs + _local_outputs(weights, inputs, rectify) if "links" in weights else outputs


def _local_outputs(weights: Mapping[str, Any], inputs: Any, rectify: Callable[[Any], Any]) -> Any:
    """A layer is a (channels, sites * N) array. `links` has a row for each direction and site."""
    links, count = weights["links"], inputs.shape[1]
    shape = (-1, links.shape[1], count)
    hidden = inputs[weights["site_inputs"]].reshape(-1, links.shape[1] * count)
    for layer, linked_layer, bias in LOCAL_LAYERS:
        if layer not in weights:
            break
        # For one state, a single product is much faster than one for each channel.
        linked = hidden @ links.T if count == 1 else links @ hidden.reshape(shape)
        mixed = weights[layer] @ hidden
        mixed += weights[linked_layer] @ linked.reshape(-1, hidden.shape[1])
        mixed = rectify(mixed.reshape(shape) + weights[bias]).reshape(mixed.shape)
        hidden = mixed if layer == "local_1" else hidden + mixed
    return (weights["local_out"] @ hidden).reshape(-1, count)[weights["site_outputs"]] * weights["has_site"]


@dataclass(frozen=True, eq=False)
class LearnedNetwork:
    encoder: Encoder
    weights: dict[str, np.ndarray]

    def outputs(self, states: np.ndarray, steps_left: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """An (outputs, N) array."""
        if len(states) > STATES_AT_ONCE:
            batches = [
                slice(first, first + STATES_AT_ONCE) for first in range(0, len(states), STATES_AT_ONCE)
            ]
            return np.hstack([self.outputs(states[rows], steps_left[rows], dtype) for rows in batches])
        weights = self.weights if dtype is np.float32 else self._double_weights
        if not len(states):
            return np.zeros((len(weights["dense_out"]), 0))
        inputs = self.encoder.inputs(states.T, steps_left, dtype)
        return network_outputs(weights, inputs, lambda values: np.maximum(values, 0, out=values))

    @cached_property
    def _double_weights(self) -> dict[str, np.ndarray]:
        return {name: w.astype(float) if w.dtype == np.float32 else w for name, w in self.weights.items()}


def action_scores(outputs: Any, summands: Any) -> Any:
    """An (A, N) array. Column `a` of `summands` names the outputs whose sum is the score of action `a`."""
    scores = outputs[summands[0]]
    for rows in summands[1:]:
        scores += outputs[rows]
    return scores


@dataclass(frozen=True, eq=False)
class ScoredPolicy(Policy):
    """The action on offer with the highest score."""

    network: LearnedNetwork
    summands: np.ndarray
    offer: Offer

    @property
    def reads_steps_left(self) -> bool:
        return not self.network.encoder.is_stationary

    def act(self, space: ActionSpace, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        if len(states) <= 1:
            return self.offer.actions[self._scores(space, states, steps_left).argmax(axis=0)]
        actions = np.empty(len(states), int)
        for first in range(0, len(states), STATES_AT_ONCE):
            rows = slice(first, first + STATES_AT_ONCE)
            actions[rows] = self._best(space, states[rows], steps_left[rows])
        return self.offer.actions[actions]

    def _best(self, space: ActionSpace, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        """Close calls are made again in double precision, so that an action depends on its state alone."""
        scores = self._scores(space, states, steps_left, np.float32)
        actions, highest = scores.argmax(axis=0), scores.max(axis=0)
        is_close = (scores > highest - CLOSE_CALL * (1 + np.abs(highest))).sum(axis=0) > 1
        if is_close.any():
            exact = self._scores(space, states[is_close], steps_left[is_close])
            actions[is_close] = exact.argmax(axis=0)
        return actions

    def _scores(
        self, space: ActionSpace, states: np.ndarray, steps_left: np.ndarray, dtype: type = np.float64
    ) -> np.ndarray:
        scores = action_scores(self.network.outputs(states, steps_left, dtype), self.summands)
        return self.offer.masked(scores, space, states)


@dataclass(frozen=True, eq=False)
class FittedValues(Part):
    """An estimate of a policy's Q: its V, plus each action's score less that of the policy's own."""

    policy: Policy
    scored: ScoredPolicy
    score_scale: float
    critic: LearnedNetwork
    value_scale: float
    mean_reward: float
    objective: Objective
    # Taken off the other actions, since the highest of many estimates is mostly too high.
    caution: float = 0.0

    def values(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray | None, steps_left: np.ndarray
    ) -> np.ndarray:
        value = self.value_scale * self.critic.outputs(states, steps_left).sum(axis=0)
        value += self.mean_reward * self.objective.total_weight(steps_left)
        scored, rows = self.scored, np.arange(len(states))
        scores = action_scores(scored.network.outputs(states, steps_left), scored.summands)[
            scored.offer.places
        ].T
        own = self.policy.act(space, states, steps_left)
        values = value[:, None] + self.score_scale * (scores - scores[rows, own, None] - self.caution)
        values[rows, own] = value
        return values if actions is None else values[rows, actions]
