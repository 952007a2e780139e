"""A policy over listed actions: a score for each, which estimates its advantage."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import torch

from rddl_transfer.improve.task import Task
from rddl_transfer.improve.work import MICROSECONDS_PER_PRODUCT
from rddl_transfer.model.expr import Expr
from rddl_transfer.runtime.learned import LearnedNetwork, ScoredPolicy, action_scores
from rddl_transfer.runtime.offers import Offer

# The actions that are stepped from each state.
CANDIDATES = 6
# Up to so many joint actions each get an output of their own, for what their fluents do only together.
MOST_WITH_OWN_OUTPUT = 64
# An int with many values also gets an output for each band of so many, so that near values learn together.
BAND_WIDTHS = (4, 16, 64, 256, 1024, 4096)
# Of the softmax that explores, in units of a typical advantage.
FIRST_TEMPERATURE, LAST_TEMPERATURE = 1.5, 0.075
# The loss weighs candidates by a softmax that is so many times as warm, plus this even share.
LOSS_WARMTH, EVEN_WEIGHT = 4.0, 0.1
# Keeps the logarithm of a uniform number finite.
TINY = 1e-20


class ListHead:
    """A score is a sum of outputs, one for each fluent that leaves its default, so like actions share.

    `heat` falls from 1 to 0 over a run.
    """

    def __init__(self, task: Task, offer: Offer) -> None:
        self._space, self._offer = task.simulator.ACTION_SPACE, offer
        listed = [task.simulator.ACTIONS[index] for index in offer.actions]
        fluents = dict(zip(self._space.defaults, task.dynamics.action_fluents))
        longest = max(1, *map(len, listed))
        bands = [
            (name, default, width)
            for (name, default), column in zip(self._space.defaults.items(), task.dynamics.listed_actions.T)
            for width in BAND_WIDTHS
            if fluents[name].type == "int" and len(np.unique(column // width)) > 2
        ]
        outputs: dict[tuple[Expr | None, Hashable], int] = {}
        rows = []
        for index, action in enumerate(listed):
            changes: list[tuple[Expr | None, Hashable]] = [(fluents[f], v) for f, v in action.items()]
            changes += [(None, "default")] * (longest - len(action))
            if longest > 1 and len(listed) <= MOST_WITH_OWN_OUTPUT:
                changes.append((None, index))
            changes += [(fluents[f], (width, action.get(f, default) // width)) for f, default, width in bands]
            rows.append([outputs.setdefault(change, len(outputs)) for change in changes])
        self._summands = np.array(rows).T.copy()
        # The action fluent and the value that each output stands for.
        self.outputs = list(outputs)
        self.candidates = min(CANDIDATES, len(listed))
        # Microseconds for each state.
        self.cost = len(listed) * (0.012 + 0.0005 * len(self._summands))
        self.cost += MICROSECONDS_PER_PRODUCT * (
            offer.conjunctions.signs.size + offer.guards.size + offer.sets.size
        )

    def propose(
        self,
        outputs: np.ndarray,
        states: np.ndarray,
        own: np.ndarray | None,
        heat: float,
        generator: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """(K, N) legal actions, and which of the K each episode goes on with.

        The first is the policy's: `own`, or else the best. The last is drawn evenly, and those between from
        the softmax, without replacement.
        """
        scores = self._offer.masked(action_scores(outputs, self._summands), self._space, states)
        scores, offered = np.ascontiguousarray(scores.T), self._offer.actions
        lanes, best = np.arange(len(scores)), scores.argmax(axis=1)
        gumbel = -np.log(TINY - np.log(generator.random(scores.shape, np.float32) + TINY))
        keys = scores + _temperature(heat) * gumbel
        if own is None:
            own, explores = offered[best], keys.argmax(axis=1) != best
        else:
            explores = generator.random(len(lanes)) < heat / 4
        actions, last = np.tile(own, (self.candidates, 1)), self._offer.places[own]
        for candidate in range(1, self.candidates):
            keys[lanes, last] = -np.inf
            if candidate == self.candidates - 1 > 1:
                keys = np.where(keys > -np.inf, gumbel, keys)
            last = keys.argmax(axis=1)
            actions[candidate] = np.where(keys[lanes, last] > -np.inf, offered[last], own)
        return actions, explores * min(1, self.candidates - 1)

    def loss(
        self, outputs: torch.Tensor, actions: np.ndarray, advantages: np.ndarray, heat: float
    ) -> torch.Tensor:
        """Least squares on the differences of scores, weighted towards the actions that might be taken."""
        rows = torch.from_numpy(self._summands[:, self._offer.places[actions]]).to(outputs.device)
        scores = outputs.gather(0, rows.flatten(0, 1)).view(rows.shape).sum(0)
        likely = (scores.detach() / (LOSS_WARMTH * _temperature(heat))).softmax(0)
        weights = (1 - EVEN_WEIGHT) * likely + EVEN_WEIGHT / len(scores)
        errors = scores - torch.from_numpy(advantages).to(outputs.device)
        return (weights * (errors - (weights * errors).sum(0)).square()).sum(0).mean()

    def imitation_loss(self, outputs: torch.Tensor, states: np.ndarray, actions: np.ndarray) -> torch.Tensor:
        """Every legal action must be on offer."""
        scores = action_scores(outputs, torch.from_numpy(self._summands).to(outputs.device)).T
        illegal = torch.from_numpy(~self._space.legal(states)).to(outputs.device)
        wanted = torch.from_numpy(actions).to(outputs.device)
        return torch.nn.functional.cross_entropy(scores.masked_fill(illegal, -1e9), wanted)

    def policy(self, network: LearnedNetwork) -> ScoredPolicy:
        return ScoredPolicy(network, self._summands, self._offer)


def _temperature(heat: float) -> float:
    return max(FIRST_TEMPERATURE * heat, LAST_TEMPERATURE)
