"""A sampled bound is dear, so each seed asks for it under a budget and keeps every answer."""

from __future__ import annotations

import hashlib
import time

import numpy as np

from rddl_transfer.runner.learning.replay import Replay
from rddl_transfer.runner.runs.problem import Problem
from rddl_transfer.runner.settings import EVALUATE_EVERY
from rddl_transfer.runtime.trained import with_clock
from rddl_transfer.store.folders import Arrays

# So low that clipping at it changes nothing. A known value is kept above half of it.
UNKNOWN = -1e30
MOST_PAIRS_AT_ONCE = 2048


class SampledBound:
    def __init__(self, problem: Problem, replay: Replay, budget: int) -> None:
        self._problem, self._replay, self._budget = problem, replay, budget
        seeds = len(replay.rows)
        self._bound = problem.transfer.bound
        self._states = np.zeros((seeds, replay.capacity, len(problem.simulator.STATE_FLUENTS)))
        self._steps_left = np.zeros((seeds, replay.capacity), np.int64)
        self._keys = np.zeros((seeds, replay.capacity), np.int64)
        self._known: list[dict[int, float]] = [{} for _ in range(seeds)]
        self._spent, self._seconds, self._steps = np.zeros(seeds, np.int64), 0.0, 0

    def note(self, step: int, states: np.ndarray, steps_left: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The values that are already known for these pairs."""
        asked = with_clock(states, steps_left) if self._problem.objective.is_episode else states
        keys = [_key(row, action) for row, action in zip(asked, actions.tolist())]
        slot, self._steps = step % self._replay.capacity, step + 1
        self._states[:, slot], self._steps_left[:, slot], self._keys[:, slot] = states, steps_left, keys
        return np.array([known.get(key, UNKNOWN) for known, key in zip(self._known, keys)])

    def spend(self, over: np.ndarray, episode: np.ndarray, steps: int) -> None:
        """Value the most visited pairs that have no value yet, as far as the budget has accrued."""
        started = time.perf_counter()
        for seed in np.flatnonzero(over & (episode % EVALUATE_EVERY == 1)).tolist():
            keys, bounds = self._keys[seed, :steps], self._replay.fields["bound"][seed, :steps, 0]
            known, open_rows = self._known[seed], np.flatnonzero(bounds <= UNKNOWN / 2)
            _, first, visits = np.unique(keys[open_rows], return_index=True, return_counts=True)
            wanted = open_rows[first[np.lexsort([-first, -visits])]]
            while len(wanted) and (count := self._affordable(seed, steps)):
                rows, wanted = wanted[:count], wanted[count:]
                actions = self._replay.fields["action"][seed, rows, 0].astype(int)
                states, steps_left = self._states[seed, rows], self._steps_left[seed, rows]
                values, costs = self._bound.lower_bound_with_cost(states, actions, steps_left)
                values = np.fmax(self._problem.units.scaled(values, steps_left), UNKNOWN / 4)
                known.update(zip(keys[rows].tolist(), values.tolist()))
                self._spent[seed] += costs.sum()
            bounds[open_rows] = [known.get(key, UNKNOWN) for key in keys[open_rows].tolist()]
        self._seconds += time.perf_counter() - started

    def _affordable(self, seed: int, steps: int) -> int:
        """How many more pairs fit in the budget even if each takes the longest rollouts there are."""
        left = self._budget * steps - self._spent[seed]
        return int(min(left // self._bound.MOST_ROLLOUT_STEPS, MOST_PAIRS_AT_ONCE))

    def memory(self) -> Arrays:
        owners = [seed for seed, known in enumerate(self._known) for _ in known]
        return {
            "bound_states": self._states[:, : self._steps],
            "bound_steps_left": self._steps_left[:, : self._steps],
            "bound_row_keys": self._keys[:, : self._steps],
            "bound_owners": np.array(owners, int),
            "bound_keys": np.array([key for known in self._known for key in known], np.int64),
            "bound_values": np.array([value for known in self._known for value in known.values()]),
            "rollout_steps": self._spent,
            "rollout_seconds": np.array(self._seconds),
        }

    def recall(self, arrays: Arrays) -> None:
        self._steps = int(arrays["steps"])
        self._states[:, : self._steps], self._keys[:, : self._steps] = (
            arrays["bound_states"],
            arrays["bound_row_keys"],
        )
        self._steps_left[:, : self._steps] = arrays["bound_steps_left"]
        for seed, key, value in zip(
            *(arrays[f"bound_{name}"].tolist() for name in ("owners", "keys", "values"))
        ):
            self._known[seed][key] = value
        self._spent, self._seconds = arrays["rollout_steps"].copy(), float(arrays["rollout_seconds"])


def _key(state: np.ndarray, action: int) -> int:
    digest = hashlib.blake2b((state + 0.0).tobytes(), digest_size=8, salt=action.to_bytes(4)).digest()
    return int.from_bytes(digest, signed=True)
