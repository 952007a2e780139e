"""`demo`: what the old policy is worth, the best one now, and MD-DQN learning from the bound."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from rddl_transfer.arguments import PathLike
from rddl_transfer.artifact import Artifact
from rddl_transfer.commands import compile, solve
from rddl_transfer.errors import unknown
from rddl_transfer.resources import DOMAINS
from rddl_transfer.runner.runs.folder import SETTINGS, Run

METHODS = ("dqn", "md-dqn", "md-dqn-plus")
SEEDS, EPISODES = 10, 300


def demo(
    domain: str = "reservoir",
    output: PathLike = "rddl-transfer-demo",
    *,
    on_stage: Callable[[str], None] | None = None,
    on_progress: Callable[[float], None] | None = None,
    on_artifact: Callable[[Artifact], None] | None = None,
) -> tuple[Artifact, Run]:
    """Compile the domain's positive pair into `output`/artifact, solve it into `output`/solved, and train.

    The run goes into `output`/run, or beside any earlier ones as run-2, run-3 and so on.
    """
    bundled = sorted(path.parent.name for path in DOMAINS.glob("*/domain.rddl"))
    if domain not in bundled:
        raise unknown(f"demo domain (there are {', '.join(bundled)}):", domain, bundled)
    *pair, policy = (DOMAINS / domain / f"{name}.rddl" for name in ("domain", "source", "positive", "policy"))
    show = on_artifact or (lambda _: None)
    artifact = compile(*pair, policy=policy, output=Path(output, "artifact"), on_stage=on_stage)
    show(artifact)
    show(solve(artifact, output=Path(output, "solved"), on_stage=on_stage))
    folder, number = Path(output, "run"), 1
    while (folder / SETTINGS).exists():
        number += 1
        folder = Path(output, f"run-{number}")
    # Torch takes longer to load than the two steps above take to run.
    from rddl_transfer.training import train

    return artifact, train(
        artifact, folder, methods=METHODS, seeds=SEEDS, episodes=EPISODES, on_progress=on_progress
    )
