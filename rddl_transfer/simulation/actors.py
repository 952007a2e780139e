"""The policies in generated modules as actors. They pickle, which the modules' own functions do not."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rddl_transfer.simulation.protocols import Bound, PolicyModule
from rddl_transfer.store.artifact import StoredArtifact
from rddl_transfer.store.modules import load_module

GIVEN_POLICY = "given_policy.py"
# A network makes a step dearer by about its whole cost for every so many fluents, up to this factor.
FLUENTS_PER_COST, HIGHEST_COST = 8, 12


@dataclass(frozen=True)
class PolicyActor:
    module: PolicyModule

    def __call__(self, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return self.module.act(states, steps_left)


@dataclass(frozen=True)
class SourceActor:
    """The policy whose value the bound is."""

    bound: Bound

    def __call__(self, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return self.bound.source_action(states, steps_left)


@dataclass(frozen=True)
class GreedyActor:
    """Greedy on the bound, which needs a list of actions."""

    bound: Bound

    def __call__(self, states: np.ndarray, steps_left: np.ndarray) -> np.ndarray:
        return self.bound.lower_bound(states, None, steps_left).argmax(axis=1)


def step_cost(artifact: StoredArtifact) -> int:
    """For budgets of rollout steps. It is read from the manifest, and not timed, so that a seed repeats."""
    manifest = artifact.manifest
    forms = {policy["form"] for policy in manifest.get("policies") or [manifest["policy"]]}
    is_cheap = manifest["guarantee"] == "proven" or forms <= {"rules", "tree"}
    fluents = len(artifact.simulator.STATE_FLUENTS) + len(artifact.simulator.ACTION_FLUENTS)
    return 1 if is_cheap else min(2 + fluents // FLUENTS_PER_COST, HIGHEST_COST)


def given_actor(artifact: StoredArtifact) -> PolicyActor | None:
    """The policy that `solve` started from, if there was one."""
    if not artifact.holds(GIVEN_POLICY):
        return None
    return PolicyActor(load_module(artifact.read(GIVEN_POLICY), str(artifact.path / GIVEN_POLICY)))
