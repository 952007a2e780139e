"""What training reads of an artifact, as plain data that can travel to a worker."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from rddl_transfer.errors import InputError
from rddl_transfer.runner.runs.problem import Problem, Transfer, value_units
from rddl_transfer.runtime.embedded import Embedded
from rddl_transfer.runtime.trained import Prior
from rddl_transfer.simulation.reference import ReferenceSimulator
from rddl_transfer.store.artifact import NETWORK, POLICY, SURVEY, StoredArtifact
from rddl_transfer.store.folders import Arrays
from rddl_transfer.store.modules import load_module


@dataclass(frozen=True)
class FittedPrior:
    """A fitted Q_s + Q_d, which takes the place of a bound that is not proven."""

    # In the form of a lower_bound.py.
    module: bytes
    # As in `Prior`.
    lead: float
    model_steps: int
    seconds: float


class Bundle(NamedTuple):
    name: str
    simulator: bytes
    bound: bytes
    scales: Arrays
    # Whether the bound is one policy's proven value, with the default slack.
    is_tight: bool
    source_network: Arrays | None
    domain: bytes
    instance: bytes
    # The artifact's policy.py, which version 1 lacks.
    policy: bytes | None
    fitted: FittedPrior | None = None

    @classmethod
    def of(cls, artifact: StoredArtifact, fitted: FittedPrior | None = None) -> Bundle:
        manifest = artifact.manifest
        return cls(
            name=str(artifact.path),
            simulator=artifact.read("simulator.py"),
            bound=artifact.read("lower_bound.py"),
            scales=artifact.arrays(SURVEY),
            is_tight=manifest["tight"] and len(manifest.get("policies") or ()) < 2,
            source_network=artifact.arrays(NETWORK) if NETWORK in manifest["files"] else None,
            domain=artifact.read("target/domain.rddl"),
            instance=artifact.read("target/instance.rddl"),
            policy=artifact.read(POLICY) if POLICY in manifest["files"] else None,
            fitted=fitted,
        )

    @property
    def source_policy(self) -> Embedded:
        return _embedded(self.policy, "act") if self.policy else _embedded(self.bound, "source_action")

    def problem(self, simulator_kind: str = "compiled") -> Problem:
        simulator = load_module(self.simulator, f"{self.name}/simulator.py")
        bound = load_module(self.bound, f"{self.name}/lower_bound.py")
        if (simulator.STATE_FLUENTS, simulator.ACTIONS) != (bound.STATE_FLUENTS, bound.ACTIONS):
            raise InputError(f"{self.name}: the artifact is damaged: its two modules are for different tasks")
        if simulator.ACTIONS is None:
            raise InputError(
                f"{self.name}: `train` needs a list of actions, and this task's cannot be listed; use `solve`"
            )
        units = value_units(self.scales, simulator.OBJECTIVE)
        if self.fitted:
            prior = Prior(
                _embedded(self.fitted.module, "source_action"), units, self.fitted.lead, False, False
            )
        else:
            prior = Prior(
                _embedded(self.bound, "source_action"),
                units,
                lead=bound.SLACK / units.scale,
                is_proven=bound.GUARANTEE == "proven",
                is_stand_in=bound.MOST_ROLLOUT_STEPS > 0,
            )
        transfer = Transfer(bound, prior, self.is_tight, bool(self.fitted), self.source_network)
        if simulator_kind == "pyrddlgym":
            simulator = ReferenceSimulator(simulator, self.domain, self.instance, f"{self.name}/target")
        return Problem(simulator, self.scales, units, transfer)


@lru_cache(maxsize=4)
def _embedded(text: bytes, entry: str) -> Embedded:
    """One object for one text, so that its tables are unpacked once."""
    return Embedded(text.decode("utf-8-sig", "replace"), entry)
