"""Policies as pyRDDLGym agents, so that `agent.evaluate(env)` works."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rddl_transfer.runner.runs.folder import Run
from rddl_transfer.runtime.action_list import greedy
from rddl_transfer.simulation.reference import quietly

with quietly():
    from pyRDDLGym.core.policy import BaseAgent


class Agent(BaseAgent):
    def __init__(self, module: Any, act: Callable[[np.ndarray], np.ndarray]) -> None:
        self._module, self._act = module, act

    def sample_action(self, state: dict[str, Any]) -> dict[str, Any]:
        return dict(self._module.ACTIONS[self._act(self._module.encode([state]))[0]])


def load_agent(run: str | os.PathLike[str] | Run, method: str | None = None, seed: int = 0) -> BaseAgent:
    """The greedy policy that a run ended with. `method` defaults to the run's first."""
    from rddl_transfer.runner.runs.trained import load_trained

    opened = run if isinstance(run, Run) else Run(Path(run))
    trained = load_trained(opened, method or opened.plan.methods[0], seed)
    simulator = trained.method.problem.simulator
    return Agent(simulator, lambda states: greedy(trained.q_values(states), simulator.legal_actions(states)))
