"""`diff`, `compile` and `load_artifact`, and the artifact that they return."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rddl_transfer.errors import InputError, check_number, unknown
from rddl_transfer.store.artifact import StoredArtifact, replaceable_files
from rddl_transfer.store.folders import replace_folder

if TYPE_CHECKING:
    from gymnasium import Env
    from pyRDDLGym.core.policy import BaseAgent
    from xaddpy.xadd.xadd import XADD

    from rddl_transfer.compiler.source_policy import PolicySpec
    from rddl_transfer.compiler.stages import Listener

PathLike = str | os.PathLike[str]
Overrides = Sequence[str] | Mapping[str, bool | int | float | str]
Role = Literal["source", "target"]
DIAGRAMS = ("diff", "source", "target", "bound")


class Artifact(StoredArtifact):
    """A folder that `diff` or `compile` wrote. `bound` and `simulator` run the Python in it."""

    def source_agent(self) -> BaseAgent:
        """The source policy, as a pyRDDLGym agent."""
        from rddl_transfer.runner.agents import Agent

        return Agent(self.bound, self.bound.source_action)

    def greedy_agent(self) -> BaseAgent:
        """The policy that is greedy on the bound, as a pyRDDLGym agent."""
        from rddl_transfer.runner.agents import Agent

        return Agent(self.bound, lambda states: self.bound.lower_bound(states).argmax(axis=1))

    def pyrddlgym_env(self, task: Role = "target") -> Env:
        from rddl_transfer.simulation.reference import make_env

        return make_env(
            self.read(f"{task}/domain.rddl"), self.read(f"{task}/instance.rddl"), str(self.path / task)
        )

    def gymnasium_env(self) -> Env:
        """The target task with array observations and Discrete actions, on the compiled simulator."""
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
    """Open what `diff` or `compile` wrote."""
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


def diff(
    *pair: PathLike,
    output: PathLike,
    target_domain: PathLike | None = None,
    set: Overrides = (),
    on_stage: Listener | None = None,
) -> Artifact:
    """Write the task whose reward is R_t - R_s to `output`/diff. `pair` is DOMAIN SOURCE [TARGET]."""
    from rddl_transfer.compiler.diffing import check_cpfs, diff_files, read_and_pair
    from rddl_transfer.compiler.stages import Stages

    folder, stages = Path(output), Stages(on_stage)
    replaceable_files(folder, compiled=False)
    paired = read_and_pair(*_inputs(pair, target_domain, set), stages)
    check_cpfs(paired.pair)
    files = diff_files(paired, stages)
    replace_folder(folder, files, replaceable_files(folder, compiled=False))
    return Artifact(folder)


def compile(
    *pair: PathLike,
    output: PathLike,
    target_domain: PathLike | None = None,
    set: Overrides = (),
    policy: PolicySpec = None,
    horizon: int | None = None,
    discount: float | None = None,
    source_q: str = "auto",
    source_episodes: int | None = None,
    cache: bool = True,
    on_stage: Listener | None = None,
) -> Artifact:
    """Write an artifact with a lower bound on the target's Q*. With no `policy`, one is trained."""
    from rddl_transfer.compiler.compiling import Options, artifact_files
    from rddl_transfer.compiler.stages import Stages

    folder, options = Path(output), Options(horizon, discount, source_q, source_episodes, cache)
    replaceable_files(folder, compiled=True)
    files = artifact_files(*_inputs(pair, target_domain, set), policy, options, Stages(on_stage))
    replace_folder(folder, files, replaceable_files(folder, compiled=True))
    return Artifact(folder)


def _inputs(
    pair: Sequence[PathLike], target_domain: PathLike | None, overrides: Overrides
) -> tuple[list[Path], Path | None, list[str]]:
    if isinstance(overrides, Mapping):
        overrides = [f"{name}={_rddl_value(value)}" for name, value in overrides.items()]
    settings = [overrides] if isinstance(overrides, str) else list(overrides)
    return [Path(path) for path in pair], Path(target_domain) if target_domain else None, settings


def _rddl_value(value: Any) -> str:
    return value if isinstance(value, str) else str(value).lower()
