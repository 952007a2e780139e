"""`demo`: compile a bundled pair and train on it."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from rddl_transfer.artifact import Artifact, compile
from rddl_transfer.errors import unknown
from rddl_transfer.resources import DOMAINS
from rddl_transfer.runner.runs.folder import SETTINGS, Run
from rddl_transfer.training import train

METHODS = ("dqn", "md-dqn", "md-dqn-plus")
SEEDS, EPISODES = 10, 300


def demo(
    domain: str = "reservoir",
    output: str | os.PathLike[str] = "rddl-transfer-demo",
    *,
    on_stage: Callable[[str], None] | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> tuple[Artifact, Run]:
    """Train a source policy, compile the domain's positive pair into `output`/artifact, and train on it.

    The run goes into `output`/run, or beside any earlier ones as run-2, run-3 and so on.
    """
    bundled = sorted(path.parent.name for path in DOMAINS.glob("*/domain.rddl"))
    if domain not in bundled:
        raise unknown(f"demo domain (there are {', '.join(bundled)}):", domain, bundled)
    pair = [DOMAINS / domain / f"{name}.rddl" for name in ("domain", "source", "positive")]
    artifact = compile(*pair, output=Path(output, "artifact"), on_stage=on_stage)
    folder, number = Path(output, "run"), 1
    while (folder / SETTINGS).exists():
        number += 1
        folder = Path(output, f"run-{number}")
    return artifact, train(
        artifact, folder, methods=METHODS, seeds=SEEDS, episodes=EPISODES, on_progress=on_progress
    )
