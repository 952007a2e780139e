"""The Q-functions that `train` learns. They are in scaled units, which leaves their greedy policies alone."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rddl_transfer.runtime.action_list import greedy
from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.embedded import Embedded
from rddl_transfer.runtime.network import QNetwork
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.policies import Policy

# g and u move more slowly than v and w, so that noise does not undo the prior's ranking of the actions.
ADVANTAGE_GAIN, RANKING_GATE_GAIN = 0.7, 0.5
# Enough to survive single precision, and too little to matter otherwise.
SOURCE_TIE_BREAK = 1e-4
# Where no values are at hand, the source action leads by about the spread of one step's outcome.
STAND_IN_LEAD = 0.5


def with_clock(states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
    """What a network's features are read from: the state, and then the steps left."""
    return np.concatenate([states, steps_left[:, None]], axis=1)


@dataclass(frozen=True, eq=False)
class ValueUnits:
    """Networks work in (Q - offset) / scale. In an episode the offset shrinks with the steps left."""

    objective: Objective
    scale: float
    offset: float

    def offset_at(self, steps_left: np.ndarray) -> np.ndarray | float:
        if not self.objective.is_episode:
            return self.offset
        weight = self.objective.total_weight
        return weight(steps_left) * (self.offset / weight(self.objective.horizon))

    def scaled(self, values: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        """For (N,) or (N, A) values."""
        return (values.T - self.offset_at(steps_left)).T / self.scale

    def unscaled(self, values: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return (values.T * self.scale + self.offset_at(steps_left)).T


@dataclass(frozen=True, eq=False)
class Remembering(Policy):
    """A fitted prior asks for the source's action twice in each state, and the second answer is free."""

    policy: Policy
    _last: dict[bytes, np.ndarray] = field(default_factory=dict, init=False)

    @property
    def reads_steps_left(self) -> bool:
        return self.policy.reads_steps_left

    def act(self, space: ActionSpace, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        question = states.tobytes() + steps_left.tobytes()
        actions = self._last.pop(question, None)
        if actions is None:
            actions = self.policy.act(space, states, steps_left)
            self._last.clear()
            self._last[question] = actions.copy()
        return actions


class PriorValues(NamedTuple):
    """A prior f at some states, as arrays or tensors whose last axis is the action."""

    # f of the source action.
    of_source: Any
    # How far f of each action lies above that. The source action has its lead here.
    gains: Any
    # f itself where it is proven, and else None.
    proven: Any


@dataclass(frozen=True, eq=False)
class Prior(Policy):
    """The f of md-dqn-plus: a lower_bound.py that needs no rollouts, or else a stand-in for one.

    As a policy it is greedy on f.
    """

    bound: Embedded
    units: ValueUnits
    # Another action ranks above the source policy's only if its f is higher by more, in scaled units.
    lead: float
    is_proven: bool
    is_stand_in: bool

    @property
    def reads_steps_left(self) -> bool:
        return self.units.objective.is_episode

    def at(self, states: np.ndarray, steps_left: np.ndarray, legal: np.ndarray) -> PriorValues:
        source = (np.arange(len(states)), self.bound.call("source_action", states, steps_left))
        if self.is_stand_in:
            gains = np.zeros(legal.shape)
            gains[source] = STAND_IN_LEAD
            return PriorValues(np.zeros((len(states), 1)), gains, None)
        scaled = self.units.scaled(self.bound.call("lower_bound", states, steps_left), steps_left)
        values = np.where(legal, scaled, 0.0)
        of_source = values[source]
        gains = values - of_source[:, None]
        # The lead is no greater than it must be to come first, so that learning can undo it.
        gains[source] = np.fmax(0, np.minimum(self.lead, scaled.max(axis=1) - of_source + SOURCE_TIE_BREAK))
        return PriorValues(of_source[:, None], gains, values if self.is_proven else None)

    def act(self, space: ActionSpace, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        legal = space.legal(states)
        return greedy(self.at(states, steps_left, legal).gains, legal)


def corrected(outputs: Any, prior: PriorValues, clipped_at: float = 0.0) -> Any:
    """md-dqn-plus's Q, for arrays and tensors. The outputs are g for each action, then w, u, v and k."""
    g, w, u, v = outputs[..., :-4], outputs[..., -4:-3], outputs[..., -3:-2], outputs[..., -2:-1]
    value_trust = 1 - w
    ranking_trust = value_trust - RANKING_GATE_GAIN * u
    values = ranking_trust.clip(min=clipped_at) * prior.gains
    # A scaled 0 is the value of random play. A worse source policy is no reason to expect less than that.
    values += value_trust.clip(min=clipped_at) * prior.of_source.clip(min=clipped_at) + v
    values += ADVANTAGE_GAIN * g
    return values if prior.proven is None else values.clip(min=prior.proven)


def cautious(values: np.ndarray, prior: PriorValues, legal: np.ndarray, margin: Any) -> np.ndarray:
    """The prior's first choice, unless another action's value is higher by more than the margin."""
    favoured = values.copy()
    favoured[np.arange(len(values)), greedy(prior.gains, legal)] += margin
    return greedy(favoured, legal)


@dataclass(frozen=True, eq=False)
class TrainedPolicy(Policy):
    """Greedy on the network's outputs or, with a prior, cautious on the prior as they correct it."""

    network: QNetwork
    prior: Prior | None = None
    margin: float = 0.0
    # -inf for a network of format version 1.
    clipped_at: float = 0.0
    # Whether it was trained under `episode`.
    has_clock: bool = False

    @property
    def reads_steps_left(self) -> bool:
        return self.has_clock

    def values(
        self, states: np.ndarray, steps_left: np.ndarray, legal: np.ndarray
    ) -> tuple[np.ndarray, PriorValues | None]:
        outputs = self.network(with_clock(states, steps_left))
        if self.prior is None:
            return outputs, None
        prior = self.prior.at(states, steps_left, legal)
        return corrected(outputs, prior, self.clipped_at), prior

    def act(self, space: ActionSpace, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        legal = space.legal(states)
        values, prior = self.values(states, steps_left, legal)
        return greedy(values, legal) if prior is None else cautious(values, prior, legal, self.margin)
