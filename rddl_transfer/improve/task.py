"""What the learner is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import Expr
from rddl_transfer.runtime.parts import Part
from rddl_transfer.runtime.policies import Policy
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.store.folders import Arrays

# (share of the work that is done, mean return of the best policy so far)
Progress = Callable[[float, float], None]


class Task(NamedTuple):
    dynamics: Dynamics
    reward: Expr
    simulator: Simulator


class Snapshot(NamedTuple):
    """Where a solver stands between two pieces of work. The functions are called only at checkpoints."""

    share: float
    model_steps: int
    policy: Callable[[], Policy]
    memory: Callable[[], Arrays]


class Improved(NamedTuple):
    policy: Policy
    # The networks, from which a later call can start, also for another reward or objective.
    memory: Arrays
    model_steps: int
    interrupted: bool


class Fitted(NamedTuple):
    # An estimate of Q, and no bound.
    values: Part
    model_steps: int
