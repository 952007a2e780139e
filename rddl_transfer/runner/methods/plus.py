"""md-dqn-plus: the network learns a correction to the bound f, and how far to trust it.

    Q(s, a) = max(f, f - w(s) * f - u(s) * (f - f(s, source action)) + v(s) + g(s, a))

All four start at 0, so the first greedy policy is a step of policy improvement on the source policy.
docs/methods.md derives the target and its fixed point.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rddl_transfer.runner.learning.method import ILLEGAL, Choice, Method, Seen, Step
from rddl_transfer.runner.learning.network import Stack
from rddl_transfer.runner.learning.problem import Problem
from rddl_transfer.runner.learning.replay import Batch, Replay
from rddl_transfer.runner.methods.md_dqn import MdDqn
from rddl_transfer.runner.settings import Settings
from rddl_transfer.store.folders import Arrays

# g, w and u move more slowly than v, so that noise does not undo the bound's ranking of the actions.
ADVANTAGE_GAIN, VALUE_GATE_GAIN, RANKING_GATE_GAIN = 0.7, 0.3, 0.5
# After the A outputs of g come w, u, v, and the share of the surprise that the target keeps.
STATE_OUTPUTS = 4
NO_ACTION = -1
TIE_BREAK = 1e-4
# A confident prior undoes single random steps, so each is repeated with this chance.
PERSISTENCE = 0.5
# With a sampled bound, f is too dear to read in every state, and this lead of the source action stands in.
SOURCE_LEAD = 0.5
# The precision of a Gaussian prior that holds g at 0. The stand-in deserves little trust, but more where
# there are many actions, and so few samples of each.
PRECISION, STAND_IN_PRECISION_AN_ACTION = 250.0, 20.0


class MdDqnPlus(MdDqn):
    """A prior has three parts: the A values that stand for f, the A floors, and f of the source action."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._count = problem.actions
        self.outputs = self._count + STATE_OUTPUTS
        self.fields = {"prior": 1, "slopes": STATE_OUTPUTS, "surprise": 1, "next_prior": 2 * self._count + 1}
        self.fields |= {"floor": 1} if problem.rolls_out else {}
        self._has_floors = problem.bound.GUARANTEE == "proven"
        self._slack = problem.bound.SLACK / problem.scale
        self._precision = STAND_IN_PRECISION_AN_ACTION * self._count if problem.rolls_out else PRECISION
        self._steps = 0

    def attach(self, replay: Replay, settings: Settings) -> None:
        super().attach(replay, settings)
        self._repeated = np.full(len(replay.rows), NO_ACTION)

    def initialise(
        self, network: Stack, sizes: Sequence[int], generators: Sequence[np.random.Generator]
    ) -> None:
        for tensor in network.layers[-1]:
            tensor.zero_()

    def prior(self, states: np.ndarray, legal: np.ndarray) -> np.ndarray:
        count, bound = self._count, self.problem.bound
        prior = np.zeros((len(states), 2 * count + 1))
        values, floors = prior[:, :count], prior[:, count:-1]
        source = (np.arange(len(states)), bound.source_action(states))
        if self.problem.rolls_out:
            values[source], floors[:] = SOURCE_LEAD, ILLEGAL
            return prior
        scaled = self.problem.scaled(bound.lower_bound(states))
        np.copyto(values, scaled, where=legal)
        floors[:] = values if self._has_floors else ILLEGAL
        prior[:, -1] = own = values[source]
        # Another action may start ahead of the source policy's only if it is provably better.
        values[source] = np.fmax(own, np.minimum(own + self._slack, scaled.max(axis=1) + TIE_BREAK))
        return prior

    def q_values(self, outputs: Any, prior: Any) -> Any:
        count = self._count
        value_gate, ranking_gate, level = (
            outputs[..., index : index + 1] for index in range(count, count + 3)
        )
        ranking_gate = RANKING_GATE_GAIN * ranking_gate
        values = (1 - VALUE_GATE_GAIN * value_gate - ranking_gate) * prior[..., :count]
        values += ADVANTAGE_GAIN * outputs[..., :count]
        values += level + ranking_gate * prior[..., -1:]
        return values.clip(min=prior[..., count:-1])

    def steer(self, seen: Seen, choice: Choice) -> np.ndarray:
        last = self._repeated
        repeats = (choice.uniforms < PERSISTENCE) & (last != NO_ACTION) & (choice.clock > 0)
        repeats &= seen.legal[np.arange(len(last)), last]
        actions = np.where(repeats, last, choice.actions)
        self._repeated = np.where(repeats | choice.is_random, actions, NO_ACTION)
        return actions

    def remember(self, step: Step) -> dict[str, np.ndarray]:
        self._steps = step.number + 1
        before, taken = step.before.prior, (np.arange(len(step.actions)), step.actions)
        prior, surprise = before[taken], np.zeros(len(before))
        if self.problem.is_tight:
            # f = E[r + discount * f(s', source action)], so this is noise that the target may shed.
            surprise = (
                step.rewards + step.discounts * step.after.prior[:, -1] - before[:, self._count :][taken]
            )
        slopes = np.ones((len(before), STATE_OUTPUTS))
        slopes[:, 0], slopes[:, 1], slopes[:, 3] = (
            -VALUE_GATE_GAIN * prior,
            RANKING_GATE_GAIN * (before[:, -1] - prior),
            -surprise,
        )
        extra = {"prior": prior, "slopes": slopes, "surprise": surprise, "next_prior": step.after.prior}
        return extra | super().remember(step) if self._sampled else extra

    def loss_gradient(self, batch: Batch, outputs: torch.Tensor, next_outputs: torch.Tensor) -> torch.Tensor:
        """The error is linear in the outputs, and `slopes` holds its derivatives for those of the state."""
        taken, slopes = batch["action"].long(), batch["slopes"]
        advantages, of_state = outputs.split([self._count, STATE_OUTPUTS], 2)
        value = (of_state * slopes).sum(2, keepdim=True).add_(batch["prior"])
        value.add_(advantages.gather(2, taken), alpha=ADVANTAGE_GAIN)
        # The plain target: clipping it, as Algorithm 1 does, would lift the fixed point above Q*.
        target = Method.target(self, batch, self.q_values(next_outputs, batch["next_prior"]))
        error = (value - target).add_(batch["surprise"])
        if self._sampled:
            error.add_(value.sub_(batch["floor"]).clamp_(max=0))
        # The prior counts for more the noisier the errors are, and fades as the steps add up.
        pull = (
            error.square()
            .mean(1, keepdim=True)
            .mul_(self._precision / self._steps)
            .clamp_(max=1 / self._count)
        )
        advantages.mul_(pull.mul_(ADVANTAGE_GAIN**2)).scatter_add_(2, taken, error * ADVANTAGE_GAIN)
        torch.mul(error, slopes, out=of_state)
        return outputs

    def memory(self) -> Arrays:
        return super().memory() | {"repeated": self._repeated}

    def recall(self, arrays: Arrays) -> None:
        super().recall(arrays)
        self._repeated = arrays["repeated"]
