"""Where each action fluent can have an effect. Many tasks guard their actions inside the CPFs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from rddl_transfer.meaning.operators import Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import FALSE, Expr, postorder
from rddl_transfer.model.terms import split
from rddl_transfer.runtime.offers import Conjunctions, Offer

# Bool state fluents by their places among the bools, each with 1 if it must be true and -1 if false.
Literals = tuple[tuple[int, int], ...]
# The conjunctions under which a fluent has an effect. One that is left out may always have one.
Guards = Mapping[Expr, Sequence[Literals]]
# Testing more would cost about as much as the network does.
MOST_CONJUNCTIONS = 1024
# A guard that holds in a larger share of so many states spares too little to be worth its test.
MOST_OFTEN_HELD, SAMPLED_STATES = 0.5, 256


def guards_of(dynamics: Dynamics, reward: Expr) -> Guards:
    """A plain cost is no effect: an action that does nothing else is no better than leaving it out."""
    switches = {
        f for f, default in zip(dynamics.action_fluents, dynamics.action_defaults) if default is FALSE
    }
    terms = [term for term, weight in split(reward).items() if not (term in switches and weight < 0)]
    roots, places = (
        [*dynamics.next_state.values(), *dynamics.preconditions, *terms],
        places_of_flags(dynamics),
    )
    guards: dict[Expr, dict[Literals, None]] = {fluent: {} for fluent in dynamics.action_fluents}
    unguarded = set(roots)
    for expr in postorder(roots):
        for fluent in (arg for arg in expr.args if arg.op is Op.ACTION):
            guard = literals(a.conjuncts(expr), places) if expr.op is Op.AND else ()
            guards[fluent][guard] = None
            if not guard:
                unguarded.add(fluent)
    return {fluent: list(found) for fluent, found in guards.items() if fluent not in unguarded}


def never_effective(guards: Guards) -> Guards:
    return {fluent: guard for fluent, guard in guards.items() if not guard}


def offer_for(dynamics: Dynamics, guards: Guards, seen: np.ndarray) -> Offer:
    """`seen` has a column for each of some states."""
    flags = np.flatnonzero([fluent.type == "bool" for fluent in dynamics.states])
    sample = seen[flags, :: 1 + seen.shape[1] // SAMPLED_STATES].astype(np.float32)
    defaults = np.array([default.payload for default in dynamics.action_defaults], float)
    changes, dead = dynamics.listed_actions != defaults, never_effective(guards)
    is_set = dict(zip(dynamics.action_fluents, changes.T))
    is_dead = np.array([fluent in dead for fluent in dynamics.action_fluents], bool)
    actions = np.flatnonzero(~changes[:, is_dead].any(axis=1))
    effects = [row.tobytes() for row in dynamics.listed_actions[:, ~is_dead]]
    place_of = {effects[action]: place for place, action in enumerate(actions)}
    guarded = {
        fluent: guard
        for fluent, guard in guards.items()
        if guard and conjunctions(guard, len(flags)).hold(sample).any(axis=0).mean() <= MOST_OFTEN_HELD
    }
    if sum(map(len, guarded.values())) > MOST_CONJUNCTIONS:
        guarded = {}
    owners = np.repeat(np.arange(len(guarded)), np.array([len(guard) for guard in guarded.values()], int))
    return Offer(
        actions=actions,
        places=np.array([place_of[effect] for effect in effects]),
        flags=flags,
        conjunctions=conjunctions([each for guard in guarded.values() for each in guard], len(flags)),
        guards=(owners == np.arange(len(guarded))[:, None]).astype(np.float32),
        sets=np.array([is_set[f][actions] for f in guarded], np.float32).reshape(-1, len(actions)).T.copy(),
    )


def places_of_flags(dynamics: Dynamics) -> dict[Expr, int]:
    return {fluent: place for place, fluent in enumerate(f for f in dynamics.states if f.type == "bool")}


def literals(parts: Iterable[Expr], places: Mapping[Expr, int], sign: int = 1) -> Literals:
    """Those of the parts that are a bool state fluent or its negation."""
    signed = [(part.args[0], -sign) if part.op is Op.NOT else (part, sign) for part in parts]
    return tuple(sorted((places[fluent], sign) for fluent, sign in signed if fluent in places))


def conjunctions(listed: Sequence[Literals], flag_count: int) -> Conjunctions:
    signs = np.zeros((len(listed), flag_count), np.float32)
    for row, conjunction in zip(signs, listed):
        for place, sign in conjunction:
            row[place] = sign
    return Conjunctions(signs)
