"""A policy's return is linear in the reward's weights, so it is measured once for each term."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from rddl_transfer.codegen.functions import function
from rddl_transfer.compiler.returns import CHOOSING, REPORTING
from rddl_transfer.compiler.transfer import Transfer
from rddl_transfer.model import algebra as a
from rddl_transfer.model.terms import Terms, combine
from rddl_transfer.runtime.embedded import Embedded
from rddl_transfer.runtime.states import as_rows
from rddl_transfer.simulation.comparison import default_episodes
from rddl_transfer.simulation.episodes import actor_of, noise_from, play

# A ranking of policies needs fewer episodes than a challenge does.
EPISODE_SHARE, FEWEST_EPISODES = 0.25, 64


class TermReturns:
    """Terms whose weights stay in proportion in all the rewards count as one.

    A non-fluent that enters the reward in any other way, as a threshold does, makes a term for each value.
    """

    def __init__(self, transfer: Transfer, rewards: Sequence[Terms]) -> None:
        self._transfer = transfer
        groups: dict[tuple[Fraction, ...], Terms] = {}
        for term in dict.fromkeys(term for reward in rewards for term in reward):
            weights = [reward.get(term, Fraction(0)) for reward in rewards]
            unit = next(filter(None, weights))
            groups.setdefault(tuple(weight / unit for weight in weights), {})[term] = unit
        # A term that is the same in all rewards keeps its weights. Any other is given per unit of weight.
        units = [
            Fraction(1) if set(shares) == {1} else next(iter(terms.values()))
            for shares, terms in groups.items()
        ]
        self.terms = [
            {term: weight / unit for term, weight in terms.items()}
            for terms, unit in zip(groups.values(), units)
        ]
        # Shaped (rewards, terms).
        self.weights = np.array(list(groups), float).reshape(-1, len(rewards)).T * np.array(units, float)
        dynamics = transfer.dynamics
        parameters = {"state": dynamics.states, "action": dynamics.action_fluents}
        roots = [a.number(combine(terms)) for terms in self.terms]
        self._paid = function("terms", roots, parameters, dynamics, takes_noise=True)

    def choosing(self, policy_text: str) -> np.ndarray:
        """Shaped (episodes, terms). All policies meet the same noise."""
        return self._measure(policy_text, CHOOSING)

    def reporting(self, policy_text: str) -> np.ndarray:
        """The same, on episodes that chose nothing."""
        return self._measure(policy_text, REPORTING)

    def _measure(self, policy_text: str, seed: Sequence[int]) -> np.ndarray:
        simulator, generator = self._transfer.simulator, np.random.default_rng(seed)
        count = max(FEWEST_EPISODES, int(EPISODE_SHARE * default_episodes(simulator)))
        space, noise = simulator.ACTION_SPACE, noise_from(generator, simulator, count)
        actor, totals = actor_of(Embedded(policy_text), simulator), np.zeros((count, len(self.terms)))
        for step, moment in enumerate(
            play(simulator, simulator.reset(count), actor, noise, simulator.HORIZON)
        ):
            # Only a term's mean counts, so its draws need not be those of the step.
            uniforms = generator.random((self._paid.noise, count))
            paid = self._paid(space.states.columns(moment.states), space.columns(moment.actions), uniforms)
            totals[moment.alive] += simulator.EPISODE_DISCOUNT**step * as_rows(paid, count)[moment.alive]
        return totals
