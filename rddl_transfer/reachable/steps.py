"""Ground dynamics and rewards, compiled into the sums over outcomes that `runtime.step_model` runs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rddl_transfer.codegen.functions import Function, function
from rddl_transfer.errors import NotSymbolic
from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.distributions import distribution_of
from rddl_transfer.model.dynamics import Dynamics, typed_constant
from rddl_transfer.model.expr import ONE, TRUE, ZERO, Expr, find, postorder
from rddl_transfer.model.intervals import Intervals, Range
from rddl_transfer.model.tails import Tail
from rddl_transfer.reachable.factoring import shared_slots, slot_parameters, state_codes, tied_fluents
from rddl_transfer.reachable.means import Means, supplied
from rddl_transfer.runtime.lookahead import Lookahead, StateValues
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.state_tables import BACKUP_ERROR
from rddl_transfer.runtime.step_model import Factor, Listing, MeanReward, Transitions

# Joint outcomes of draws that feed one another's fluents. Each is computed for every distinct case.
MOST_LISTED_OUTCOMES = 2**16
# Covers the rounding of a reward's range, and of the sum of discounts that it is multiplied by.
LIMIT_HEADROOM = 1 + 1e-6


class CompiledReward(NamedTuple):
    mean: MeanReward
    # The least and the greatest expected reward of a step from any valid state. 0 lies between them.
    low: float
    high: float


class StepModel:
    """Raises NotSymbolic where a draw can neither be listed nor replaced by its mean."""

    def __init__(self, dynamics: Dynamics, rewards: Sequence[Expr], objective: Objective) -> None:
        self.dynamics, self.objective, self._means = dynamics, objective, Means()
        self._written = [a.number(reward) for reward in rewards]
        self._fluents = {"state": dynamics.states, "action": dynamics.action_fluents}
        expected = [self._means(reward).value if reward.random else reward for reward in self._written]
        unresolved = {leaf: a.number(expr) for leaf, _, expr in self._unresolved(expected)}
        listed = [*dynamics.next_state.values(), *unresolved.values()]
        # Noise that counts only by its mean does not make a tail cost more.
        tail = Tail(dynamics, listed, [(term, 1.0) for term in a.substitute(expected, unresolved)], objective)
        self._outcomes = {draw: tail.values(draw) for draw in find(listed, Op.DRAW)}
        # What the outcomes that are not listed can add to a value, or take from it.
        self.charge = tail.charge
        # What a backup may be off by, as a share of the values in it.
        self.error = BACKUP_ERROR + tail.relative_error
        self.transitions = self._transitions()
        self.rewards = [self._reward(reward) for reward in self._written]

    @cached_property
    def alike(self) -> np.ndarray:
        """For each listed action, the first that agrees with it on every action fluent that is ever read."""
        dynamics = self.dynamics
        read = set(find([*dynamics.next_state.values(), *self._written, *dynamics.preconditions], Op.ACTION))
        assert dynamics.joint_actions is not None
        rows = dynamics.joint_actions[:, [fluent in read for fluent in dynamics.action_fluents]]
        firsts: dict[bytes, int] = {}
        return np.array([firsts.setdefault(row.tobytes(), index) for index, row in enumerate(rows)])

    def lookahead(self, reward: int, following: StateValues) -> Lookahead:
        alike = None if self.dynamics.joint_actions is None else self.alike
        return Lookahead(self.transitions, self.rewards[reward].mean, following, self.objective, alike)

    def _transitions(self) -> Transitions:
        dynamics = self.dynamics
        codes, values = state_codes(dynamics), list(dynamics.next_state.values())
        certain, doubts, factors = list(values), [], []
        for fluents in tied_fluents(values, self._means.draws):
            chance = self._chance_alone(values, fluents)
            if chance is None:
                listing, given = self._listing([values[fluent] for fluent in fluents])
                doubts += [TRUE, *given]
                for fluent in fluents:
                    certain[fluent] = typed_constant(codes.lows[fluent], dynamics.states[fluent].type)
            else:
                listing = self._coin
                doubts += [a.and_([a.apply(Op.LESS, ZERO, chance), a.apply(Op.LESS, chance, ONE)]), chance]
                certain[fluents[0]] = a.apply(Op.AT_MOST, ONE, chance)
            factors.append(Factor(fluents, listing))
        certain = [value if is_bool else a.number(value) for value, is_bool in zip(certain, codes.is_bool)]
        status = [dynamics.termination, a.and_(dynamics.invariants)]
        return Transitions(
            codes,
            self._function("certain", [*certain, *doubts], self._fluents),
            tuple(factors),
            self._function("status", status, {"state": dynamics.states}),
        )

    def _chance_alone(self, values: Sequence[Expr], fluents: tuple[int, ...]) -> Expr | None:
        """The chance that a bool with draws of its own comes true, if a formula gives it."""
        if len(fluents) > 1 or self.dynamics.states[fluents[0]].type != "bool":
            return None
        chance = self._means(values[fluents[0]]).value
        return None if self._unresolved([chance]) else chance

    @cached_property
    def _coin(self) -> Listing:
        chance, side = supplied("given", 0), supplied("drawn", 0, "bool")
        results = self._function("coin", [side, chance], {"given": [chance], "drawn": [side]})
        return Listing((False,), results, (("Bernoulli", 1, np.array([False, True])),))

    def _listing(self, roots: Sequence[Expr]) -> tuple[Listing, list[Expr]]:
        """The listing, and its given values: the largest parts of `roots` that make no draw."""
        random = [expr for expr in postorder(roots) if expr.random]
        operands = dict.fromkeys(arg for expr in random for arg in expr.args)
        given = [expr for expr in operands if not (expr.random or expr.is_constant)] or [ZERO]
        slots = shared_slots(roots)
        outcomes = [np.unique(np.hstack([self._outcomes[draw] for draw in slot])) for slot in slots]
        if math.prod(map(len, outcomes)) > MOST_LISTED_OUTCOMES:
            raise NotSymbolic(f"draws that act together have more than {MOST_LISTED_OUTCOMES:,} outcomes")
        drawn = [supplied("drawn", index, next(iter(slot)).type) for index, slot in enumerate(slots)]
        leaves = [supplied("given", index, expr.type) for index, expr in enumerate(given)]
        replacements = {expr: leaf for expr, leaf in zip(given, leaves) if not expr.is_constant}
        replacements |= {draw: leaf for slot, leaf in zip(slots, drawn) for draw in slot}
        parameters = [slot_parameters(slot) for slot in slots]
        results = a.substitute([*roots, *(expr for each in parameters for expr in each)], replacements)
        grid = [axis.ravel() for axis in np.meshgrid(*outcomes, indexing="ij")]
        listing = Listing(
            tuple(expr.type == "bool" for expr in given),
            self._function("outcomes", results, {"given": leaves, "drawn": drawn}),
            tuple(
                (
                    distribution_of(next(iter(slot))).name,
                    len(each),
                    axis != 0 if leaf.type == "bool" else axis,
                )
                for slot, each, leaf, axis in zip(slots, parameters, drawn, grid)
            ),
        )
        return listing, given

    def _reward(self, reward: Expr) -> CompiledReward:
        value, size = self._means(reward) if reward.random else (reward, ZERO)
        unresolved = self._unresolved([value, size])
        listings = [self._listing([a.number(expr)]) for _, _, expr in unresolved]
        averages = {
            "means": [mean for mean, _, _ in unresolved],
            "sizes": [size for _, size, _ in unresolved],
        }
        mean = MeanReward(
            tuple(listing for listing, _ in listings),
            self._function("given", [expr for _, given in listings for expr in given], self._fluents),
            self._function("mean_reward", [value, size], self._fluents | averages),
        )
        windows = {draw: Range(values[0], values[-1]) for draw, values in self._outcomes.items()}
        within_windows = Intervals(self.dynamics.ranges | windows)
        ranges = {leaf: within_windows(expr) for leaf, _, expr in unresolved}
        low, high = Intervals(self.dynamics.ranges | ranges)(value)
        low, high = min(float(low), 0.0) - self.charge, max(float(high), 0.0) + self.charge
        return CompiledReward(mean, low * LIMIT_HEADROOM, high * LIMIT_HEADROOM)

    def _unresolved(self, roots: Sequence[Expr]) -> list[tuple[Expr, Expr, Expr]]:
        """The means in `roots` that need a listing: each one's leaf, its size's leaf and its expression."""
        leaves, unresolved = set(find(roots, Op.STATE)), self._means.unresolved
        return [(mean, size, expr) for mean, (size, expr) in unresolved.items() if leaves & {mean, size}]

    def _function(self, name: str, roots: Sequence[Expr], parameters: dict) -> Function:
        return function(name, roots, parameters, self.dynamics)
