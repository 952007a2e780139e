"""`load_artifact`, and the artifact that the commands return."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rddl_transfer.arguments import PathLike
from rddl_transfer.errors import InputError, check_number, unknown
from rddl_transfer.store.artifact import StoredArtifact

if TYPE_CHECKING:
    from gymnasium import Env
    from pyRDDLGym.core.policy import BaseAgent
    from xaddpy.xadd.xadd import XADD


Role = Literal["source", "target"]
DIAGRAMS = ("diff", "source", "target", "bound")


class Artifact(StoredArtifact):
    """A folder that `diff`, `compile` or `solve` wrote. `bound` and `simulator` run the Python in it."""

    def source_agent(self) -> BaseAgent:
        """The source policy, as a pyRDDLGym agent."""
        from rddl_transfer.simulation.agents import source_agent

        return source_agent(self.bound)

    def greedy_agent(self) -> BaseAgent:
        """The policy that is greedy on the bound, as a pyRDDLGym agent."""
        from rddl_transfer.simulation.agents import greedy_agent

        return greedy_agent(self.bound)

    def pyrddlgym_env(self, task: Role = "target") -> Env:
        from rddl_transfer.simulation.reference import make_env

        return make_env(
            self.read(f"{task}/domain.rddl"), self.read(f"{task}/instance.rddl"), str(self.path / task)
        )

    def gymnasium_env(self) -> Env:
        """The target task with observations and actions as arrays, on the compiled simulator."""
        from rddl_transfer.simulation.gym_env import TargetEnv

        return TargetEnv(self.simulator)

    def to_xaddpy(
        self, which: Literal["diff", "source", "target", "bound"] = "diff", action: int = 0
    ) -> tuple[XADD, int]:
        """An xaddpy context and the id of a reward's diagram in it, or of the bound's for one action."""
        from rddl_transfer.compiler.diffing import reward_terms, stored_pair
        from rddl_transfer.xadd.diagram import reward_diagram
        from rddl_transfer.xadd.exchange import diagram_to_xaddpy, tables_to_xaddpy

        if which not in DIAGRAMS:
            raise unknown("diagram", which, DIAGRAMS)
        if which != "bound":
            return diagram_to_xaddpy(reward_diagram(reward_terms(stored_pair(self))[which]))
        if self.bound.GUARANTEE != "proven":
            raise InputError(f"this bound is {self.bound.GUARANTEE}, and only a proven one is a diagram")
        check_number("action", action, 0, len(self.bound.ACTIONS) - 1, whole=True)
        names, types = self.simulator.STATE_FLUENTS, self.simulator.STATE_TYPES
        bools = {name for name, type_ in zip(names, types) if type_ == "bool"}
        return tables_to_xaddpy(self.bound.parts()[0], names, bools, action)


def load_artifact(folder: PathLike) -> Artifact:
    """Open what `diff`, `compile` or `solve` wrote."""
    artifact = Artifact(Path(folder))
    if not artifact.path.is_dir():
        raise InputError(f"{folder}: there is no such folder")
    is_diff = (
        not artifact.is_compiled
        and not (artifact.path / "lower_bound.py").exists()
        and (artifact.path / "diff").is_dir()
    )
    artifact.summary if is_diff else artifact.manifest  # noqa: B018
    return artifact
