"""The model behind an artifact, from the tasks that it holds."""

from __future__ import annotations

from rddl_transfer.compiler.diffing import stored_pair
from rddl_transfer.model.diff import Pair
from rddl_transfer.model.dynamics import Dynamics, ground_dynamics
from rddl_transfer.store.artifact import StoredArtifact


def stored_model(artifact: StoredArtifact) -> tuple[Pair, Dynamics]:
    pair = stored_pair(artifact)
    return pair, ground_dynamics(pair.target)
