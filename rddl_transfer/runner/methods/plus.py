"""md-dqn-plus: the network learns a correction to a prior f, and how far to trust it.

    Q(s, a) = max(f(s, a), (1 - w)+ * F+ + (1 - w - u)+ * (f(s, a) - F) + v + g(a))

F is f of the source action, w, u, v and g are outputs for the state s, and x+ is max(x, 0). All start at 0,
so the first greedy policy is a step of policy improvement on the source policy. docs/methods.md derives the
target and its fixed point.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rddl_transfer.runner.learning.method import Transition
from rddl_transfer.runner.learning.network import Stack
from rddl_transfer.runner.learning.replay import Batch, Replay
from rddl_transfer.runner.methods.exploration import CountedExploration
from rddl_transfer.runner.runs.problem import Problem
from rddl_transfer.runner.settings import Settings
from rddl_transfer.runtime.trained import ADVANTAGE_GAIN, RANKING_GATE_GAIN, PriorValues, corrected
from rddl_transfer.store.folders import Arrays

# The precision of a Gaussian prior that holds g at 0. The stand-in deserves little trust, but more where
# there are many actions, and so few samples of each.
PRECISION, STAND_IN_PRECISION_AN_ACTION = 250.0, 20.0
# That holds for so many features. More share the same samples, so the pull on g grows with their number.
FEW_FEATURES = 3
# The agent leaves the prior's action for a gain of so many standard errors. It chooses among many actions
# in every step, so the usual two would be passed by chance all the time.
STANDARD_ERRORS = 3.0
# A fitted prior has seen many times the steps that training will, and no proven floor limits the errors.
FITTED_STANDARD_ERRORS = 9.0
# The squared error is averaged over about 50 batches.
NOISE_RATE = 0.02


class MdDqnPlus(CountedExploration):
    acts_on_average = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._prior, actions = problem.transfer.prior, problem.actions
        # g for each action, then w, u, v and k.
        self._widths = [actions, 1, 1, 1, 1]
        self.outputs = sum(self._widths)
        self.fields = {"of_source": 1, "gain": 1, "surprise": 1, "next_of_source": 1, "next_gains": actions}
        if self._prior.is_proven:
            self.fields["next_proven"] = actions
        self._precision = STAND_IN_PRECISION_AN_ACTION * actions if self._prior.is_stand_in else PRECISION
        self._breadth = 1.0 if self._prior.is_stand_in else max(1.0, problem.feature_count / FEW_FEATURES)
        self._steps = 0

    def attach(self, replay: Replay, settings: Settings) -> None:
        super().attach(replay, settings)
        self._noise = torch.zeros(len(replay.rows), 1, 1, device=replay.device)
        self._keep_highest(np.zeros(len(replay.rows)))

    def _keep_highest(self, rewards: np.ndarray) -> None:
        """Each seed's highest reward so far, and the return of getting that in every step."""
        objective, self._highest = self.problem.objective, rewards
        ceiling = rewards * objective.total_weight(objective.horizon)
        self._ceiling = torch.tensor(ceiling[:, None, None], dtype=torch.float32, device=self._noise.device)

    def initialise(
        self, network: Stack, sizes: Sequence[int], generators: Sequence[np.random.Generator]
    ) -> None:
        for tensor in network.layers[-1]:
            tensor.zero_()

    def prior(self, states: np.ndarray, steps_left: np.ndarray, legal: np.ndarray) -> PriorValues:
        return self._prior.at(states, steps_left, legal)

    def q_values(self, outputs: Any, prior: PriorValues) -> Any:
        return corrected(outputs, prior)

    def margins(self) -> np.ndarray:
        """The standard error is a linear regression's, with a weight for each feature and action."""
        unknowns = self.problem.feature_count * self.problem.actions
        noise = self._noise.cpu().numpy().ravel().astype(float)
        count = FITTED_STANDARD_ERRORS if self.problem.transfer.is_fitted else STANDARD_ERRORS
        return count * np.sqrt(noise * unknowns / max(self._steps, 1))

    def remember(self, step: Transition) -> dict[str, np.ndarray]:
        self._steps = step.number + 1
        if (step.scaled_rewards > self._highest).any():
            self._keep_highest(np.fmax(self._highest, step.scaled_rewards))
        before, after, taken = step.before.prior, step.after.prior, (self._seeds, step.actions)
        fields = super().remember(step)
        fields |= {"of_source": before.of_source.clip(min=0), "gain": before.gains[taken]}
        fields |= {"next_of_source": after.of_source, "next_gains": after.gains}
        if self._prior.is_proven:
            fields["next_proven"] = after.proven
        if self.problem.transfer.is_tight:
            # f = E[r + discount * f(s', source action)], so this is noise that the target may shed.
            outcome = step.scaled_rewards + step.discounts * after.of_source[:, 0]
            fields["surprise"] = outcome - before.proven[taken]
        return fields

    def loss_gradient(self, batch: Batch, outputs: torch.Tensor, next_outputs: torch.Tensor) -> torch.Tensor:
        """Of (error^2 + pull * |g|^2) / 2, where error = Q - (y - (1 - k) * surprise), with no floor on Q."""
        taken, surprise = batch["action"].long(), batch["surprise"]
        following = PriorValues(batch["next_of_source"], batch["next_gains"], batch.get("next_proven"))
        # A gate multiplies f, so an error that is bootstrapped could grow without end.
        ceiling = following.gains.add(following.of_source).relu_().add_(self._ceiling)
        # The plain target y: clipping it, as Algorithm 1 does, would lift the fixed point above Q*.
        target = self.target(batch, corrected(next_outputs, following).clamp_(max=ceiling))

        g, w, u, v, k = outputs.split(self._widths, 2)
        value_trust = 1 - w
        ranking_trust = value_trust.sub(u, alpha=RANKING_GATE_GAIN).relu_()
        value = v.add(g.gather(2, taken), alpha=ADVANTAGE_GAIN)
        value.addcmul_(value_trust.relu_(), batch["of_source"]).addcmul_(ranking_trust, batch["gain"])
        error = value.sub_(target).add_(surprise).addcmul_(k, surprise, value=-1)

        # Each output is overwritten by its gradient. A trust that has reached 0 passes none on.
        g.mul_(self.pull(error).mul_(ADVANTAGE_GAIN**2)).scatter_add_(2, taken, error * ADVANTAGE_GAIN)
        v.copy_(error)
        shortfall = error.neg_()
        by_ranking = ranking_trust.sign_().mul_(batch["gain"]).mul_(shortfall)
        torch.addcmul(by_ranking, value_trust.sign_().mul_(batch["of_source"]), shortfall, out=w)
        torch.mul(by_ranking, RANKING_GATE_GAIN, out=u)
        torch.mul(shortfall, surprise, out=k)
        return outputs

    def pull(self, error: torch.Tensor) -> torch.Tensor:
        """The prior counts for more the noisier the errors are, and fades as the steps add up."""
        noise = error.square().mean(1, keepdim=True)
        self._noise.lerp_(noise, NOISE_RATE)
        return (
            noise.mul_(self._precision / self._steps).clamp_(max=1 / self.problem.actions).mul_(self._breadth)
        )

    def memory(self) -> Arrays:
        return super().memory() | {"noise": self._noise.cpu().numpy(), "highest_reward": self._highest}

    def recall(self, arrays: Arrays) -> None:
        super().recall(arrays)
        self._steps = int(arrays["steps"])
        self._noise.copy_(torch.from_numpy(arrays["noise"].copy()))
        self._keep_highest(arrays["highest_reward"])
