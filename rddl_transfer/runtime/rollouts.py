"""The value of reward terms from rollouts of the policy. docs/guarantees.md gives the argument."""

import hashlib
from dataclasses import dataclass

import numpy as np

from rddl_transfer.runtime.actions import ActionSpace
from rddl_transfer.runtime.confidence import lower_limit
from rddl_transfer.runtime.floors import RewardFloors
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.parts import Sampler
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.runtime.states import Columns, Generated

ROLLOUTS = 256
# Arrays of so many rollouts stay in the processor's cache.
ROLLOUTS_AT_ONCE = 12_288
STEPS_BETWEEN_CHECKS = 8
# Rollouts are cut off once the tail is within these shares of the value and of the return's deviation.
TAIL_SHARE_OF_VALUE, TAIL_SHARE_OF_DEVIATION = 0.005, 0.03
# Without a floor nothing says that costs will not rise later, so rollouts go on at least down to this weight.
WEIGHT_OF_AN_ESTIMATE = 1e-4
# Far more than the rounding of a sum of rewards.
SUMMING_ERROR = 1e-9
# The value where nothing is known. It is finite, since -inf marks an illegal action.
LOWEST_VALUE = -float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Rollouts(Sampler):
    """With `floors`, or if nothing is random or cut off, a value is a lower limit. Else it is a mean."""

    # `reward` is the place of these terms' reward among the results of `step`.
    step: Generated
    reward: int
    noise: int
    policy: Policy
    objective: Objective
    longest: int
    floors: RewardFloors | None
    # The chance that a limit lies above the truth.
    error_rate: float

    @property
    def count(self) -> int:
        return ROLLOUTS if self.noise else 1

    @property
    def most_steps(self) -> int:
        return self.count * self.longest

    def values(
        self, space: ActionSpace, states: np.ndarray, actions: np.ndarray, steps_left: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        values, costs = np.empty(len(states)), np.empty(len(states), np.int64)
        size = ROLLOUTS_AT_ONCE // self.count
        with np.errstate(all="ignore"):
            for start in range(0, len(states), size):
                part = slice(start, start + size)
                batch = RolloutBatch(self, space, states[part], actions[part], steps_left[part])
                while len(batch.pairs):
                    batch.advance()
                    batch.retire(values[part], costs[part])
        return np.where(np.isfinite(values), values, LOWEST_VALUE), costs


class RolloutBatch:
    """Columns run over the open pairs, and within each pair over its rollouts."""

    def __init__(
        self, plan: Rollouts, space: ActionSpace, states: np.ndarray, actions: np.ndarray, left: np.ndarray
    ) -> None:
        self._plan, self._space, self._steps = plan, space, 0
        self.pairs, self._left = np.arange(len(states)), left
        self._state: Columns = [column.repeat(plan.count) for column in space.states.columns(states)]
        self._action: Columns = [column.repeat(plan.count) for column in space.columns(actions)]
        shape = (len(states), plan.count)
        self._returns, self._paid, self._alive = np.zeros(shape), np.zeros(shape), np.ones(shape, bool)
        self._floors = np.array(plan.floors.at(states)) if plan.floors else np.zeros((2, len(states)))
        # A state seeds its noise, so that it always gets the same answer and its actions share the noise.
        seeds = (
            [hashlib.sha256(state.tobytes()).digest()[:16] for state in states + 0.0] if plan.noise else []
        )
        number = {seed: index for index, seed in enumerate(dict.fromkeys(seeds))}
        self._stream_of = np.array([number[seed] for seed in seeds], int)
        self._streams = [np.random.Generator(np.random.SFC64(int.from_bytes(seed))) for seed in number]

    def advance(self) -> None:
        plan, alive, objective = self._plan, self._alive, self._plan.objective
        streams, which = np.unique(self._stream_of[self.pairs] if plan.noise else [], return_inverse=True)
        uniforms = np.empty((len(streams), plan.noise, plan.count))
        for _ in range(min(STEPS_BETWEEN_CHECKS, plan.longest - self._steps)):
            for stream, block in zip(streams.tolist(), uniforms):
                self._streams[stream].random(out=block)
            noise = uniforms.transpose(1, 0, 2).take(which, axis=1).reshape(plan.noise, alive.size)
            results = plan.step(self._state, self._action, noise)
            self._state, paid = results[: len(self._state)], self._by_pair(results[plan.reward])
            self._paid = paid if alive.all() else np.where(alive, paid, 0.0)
            self._returns += objective.discount**self._steps * self._paid
            self._steps += 1
            left = self._left - self._steps if objective.is_episode else self._left
            alive &= ~self._by_pair(results[-1]) & (left > 0)[:, None]
            if not alive.any():
                return
            clock = np.maximum(left, 1).repeat(plan.count)
            self._action, can_act = plan.policy.drive(self._space, self._state, clock)
            alive &= self._by_pair(can_act)

    def retire(self, values: np.ndarray, costs: np.ndarray) -> None:
        """Write down the pairs that need no more steps, and drop them."""
        plan, objective = self._plan, self._plan.objective
        weight = objective.discount**self._steps
        remaining = weight * objective.total_weight(np.maximum(self._left - self._steps, 0))[:, None]
        later = self._floors[1][:, None]
        tail = np.where(self._alive, remaining * (later if plan.floors else self._paid), 0.0)
        totals = self._returns + tail
        # When to stop is only a matter of cost: a floor in place of the tail lowers every return.
        highest = plan.floors.highest if plan.floors else np.inf
        spread = highest - later if highest < np.inf else np.abs(self._paid) + np.abs(later)
        doubt = (remaining * np.where(self._alive, spread, 0.0)).mean(axis=1)
        allowed = TAIL_SHARE_OF_VALUE * np.abs(totals.mean(axis=1)) + TAIL_SHARE_OF_DEVIATION * totals.std(
            axis=1
        )
        may_stop = not objective.is_episode and (plan.floors is not None or weight <= WEIGHT_OF_AN_ESTIMATE)
        done = (may_stop & ~(doubt >= allowed)) | ~self._alive.any(axis=1) | (self._steps >= plan.longest)
        if not done.any():
            return
        values[self.pairs[done]], costs[self.pairs[done]] = (
            self._values(totals, done),
            self._steps * plan.count,
        )
        kept = (~done).repeat(plan.count)
        self._state = [column[kept] if np.ndim(column) else column for column in self._state]
        self._action = [column[kept] if np.ndim(column) else column for column in self._action]
        self.pairs, self._left, self._floors = self.pairs[~done], self._left[~done], self._floors[:, ~done]
        self._returns, self._alive = self._returns[~done], self._alive[~done]

    def _values(self, totals: np.ndarray, done: np.ndarray) -> np.ndarray:
        plan, totals = self._plan, totals[done]
        if plan.floors and plan.noise:
            first, later = self._floors[:, done]
            floor = first + later * (plan.objective.total_weight(self._left[done]) - 1)
            values = floor + lower_limit(np.maximum(totals - floor[:, None], 0.0), plan.error_rate)
            values[~np.isfinite(totals).all(axis=1)] = np.nan
        else:
            values = totals.mean(axis=1)
        return values - SUMMING_ERROR * np.abs(values)

    def _by_pair(self, column: np.ndarray) -> np.ndarray:
        return column.reshape(self._alive.shape) if np.ndim(column) else np.full(self._alive.shape, column)
