"""`diff`, `compile` and `solve`: each checks its output folder, does the work, and writes an artifact."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rddl_transfer.arguments import (
    Overrides,
    PathLike,
    PathOrName,
    Policies,
    policy_list,
    setting_list,
)
from rddl_transfer.artifact import Artifact, load_artifact
from rddl_transfer.compiler.diffing import Paired, check_cpfs, diff_files, read_and_pair, stored_pair
from rddl_transfer.compiler.options import Options, Work
from rddl_transfer.compiler.stages import Listener, Stages
from rddl_transfer.errors import InputError
from rddl_transfer.language.files import Inputs
from rddl_transfer.store.artifact import StoredArtifact
from rddl_transfer.store.output import check_output, write_artifact

if TYPE_CHECKING:
    from rddl_transfer.improve.task import Progress


def diff(
    *pair: PathOrName,
    output: PathLike,
    target_domain: PathLike | None = None,
    set: Overrides = (),
    on_stage: Listener | None = None,
) -> Artifact:
    """Write the task whose reward is R_t - R_s to `output`/diff. `pair` is DOMAIN SOURCE [TARGET]."""
    folder, stages = Path(output), Stages(on_stage)
    check_output(folder, compiled=False)
    paired = read_and_pair(pair, _path(target_domain), setting_list(set), stages)
    check_cpfs(paired.pair)
    write_artifact(folder, diff_files(paired, stages), None, paired.inputs.paths)
    return Artifact(folder)


def compile(
    *pair: PathOrName,
    output: PathLike,
    target_domain: PathLike | None = None,
    set: Overrides = (),
    policy: Policies = None,
    objective: str = "discounted",
    horizon: int | None = None,
    discount: float | None = None,
    source_q: str = "auto",
    source_episodes: int | None = None,
    effort: float = 1.0,
    cache: bool = True,
    on_stage: Listener | None = None,
    on_progress: Progress | None = None,
) -> Artifact:
    """Write an artifact with a lower bound on the target's Q*. With no `policy`, the source is solved."""
    from rddl_transfer.compiler.compiling import Compilation
    from rddl_transfer.compiler.transfer import prepare

    options, work = Options(objective, horizon, discount, source_q, source_episodes, cache), Work(effort)
    folder, stages, settings = Path(output), Stages(on_stage), setting_list(set)
    check_output(folder)
    transfer = prepare(
        read_and_pair(pair, _path(target_domain), settings, stages), objective, discount, stages
    )
    compilation = Compilation(transfer, options, stages, from_runner(), work, on_progress)
    files, manifest, inputs = compilation.compile(policy_list(policy))
    manifest["options"]["set"] = settings
    write_artifact(folder, files, manifest, inputs)
    return Artifact(folder)


def solve(
    *task: PathOrName | StoredArtifact,
    output: PathLike,
    target_domain: PathLike | None = None,
    set: Overrides = (),
    policy: Policies = None,
    objective: str = "episode",
    effort: float = 1.0,
    seed: int = 0,
    scratch: bool = False,
    device: str = "cpu",
    cache: bool = True,
    on_stage: Listener | None = None,
    on_progress: Progress | None = None,
) -> Artifact:
    """Write an artifact for the best policy found. `task` is an artifact, or DOMAIN SOURCE [TARGET].

    After Ctrl-C it writes the best policy so far, and `manifest["solved"]["interrupted"]` is set.
    """
    from rddl_transfer.compiler import solving
    from rddl_transfer.compiler.compiling import Compilation
    from rddl_transfer.compiler.transfer import prepare

    options, work = Options(objective, cache=cache), Work(effort, seed, device)
    folder, stages, settings, specs = Path(output), Stages(on_stage), setting_list(set), policy_list(policy)
    earlier = _artifact(task)
    if earlier and (specs or settings or target_domain):
        raise InputError(
            f"{earlier.path}: an artifact holds its tasks and its policy; for another target or more "
            f"policies, name the RDDL files and add --policy {earlier.path}"
        )
    check_output(folder)
    if earlier:
        specs, settings, paired = (
            [earlier],
            earlier.manifest["options"].get("set", []),
            _stored(earlier, stages),
        )
        if objective == earlier.manifest["objective"] == "discounted":
            options = replace(options, discount=earlier.manifest["discount"])
    else:
        paired = read_and_pair(task, _path(target_domain), settings, stages)  # type: ignore[arg-type]
    transfer = prepare(paired, objective, options.discount, stages)
    compilation = Compilation(transfer, options, stages, from_runner(), work, on_progress)
    given = None if scratch and not specs else solving.incumbent(compilation, specs)
    files, manifest, inputs = solving.solve(compilation, given, scratch=scratch)
    manifest["options"]["set"] = settings
    if earlier:
        # Its policy lives on in given_policy.py, so solving an artifact in place loses nothing.
        manifest["inputs"], inputs = earlier.manifest["inputs"], []
    write_artifact(folder, files, manifest, inputs)
    return Artifact(folder)


def from_runner() -> dict[str, Callable[..., Any]]:
    """The compiler cannot import the runner, which stands above it. These import torch only when called."""

    def train_dqn(*arguments: Any) -> Any:
        from rddl_transfer.runner import source_dqn

        return source_dqn.train_dqn(*arguments)

    def read_run(path: Any) -> Any:
        from rddl_transfer.runner.runs import trained

        return trained.read_run(path)

    return {"train_dqn": train_dqn, "read_run": read_run}


def _artifact(task: tuple[PathOrName | StoredArtifact, ...]) -> StoredArtifact | None:
    if len(task) != 1:
        return None
    only = task[0].path if isinstance(task[0], StoredArtifact) else task[0]
    return load_artifact(only) if not isinstance(only, int) and os.path.isdir(only) else None


def _stored(artifact: StoredArtifact, stages: Stages) -> Paired:
    with stages("pair"):
        pair = stored_pair(artifact)
    return Paired(Inputs(pair.source.task, pair.target.task, {}, []), pair)


def _path(given: PathLike | None) -> Path | None:
    return Path(given) if given else None
