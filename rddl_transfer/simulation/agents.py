"""Policies as pyRDDLGym agents, so that `agent.evaluate(env)` works."""

from __future__ import annotations

from typing import Any, cast

from rddl_transfer.errors import InputError
from rddl_transfer.runtime.agent import CountingAgent
from rddl_transfer.simulation.actors import GreedyActor, PolicyActor, SourceActor
from rddl_transfer.simulation.episodes import Actor
from rddl_transfer.simulation.protocols import Bound, PolicyModule, TaskModule
from rddl_transfer.simulation.reference import quietly
from rddl_transfer.store.modules import LoadedModule

with quietly():
    from pyRDDLGym.core.policy import BaseAgent


class Agent(CountingAgent, BaseAgent):
    """It counts its own steps, and `evaluate` resets it before each episode. It pickles if `act` does."""

    def __init__(self, module: TaskModule, act: Actor) -> None:
        super().__init__(module.ACTION_SPACE, module.HORIZON, act)
        self._module = module

    @property
    def policy_source(self) -> str | None:
        """The text of its policy.py, if it plays one, so that `compile` can take that policy unchanged."""
        if not isinstance(self._act, PolicyActor):
            return None
        _, (source, _) = cast(LoadedModule, self._module).__reduce__()
        return source if isinstance(source, str) else source.decode()

    def __reduce__(self) -> tuple[Any, ...]:
        # The action space's class lives inside the module, so it is fetched from there again.
        return Agent, (self._module, self._act), {"_steps": self._steps}


def policy_agent(module: PolicyModule) -> Agent:
    return Agent(module, PolicyActor(module))


def source_agent(bound: Bound) -> Agent:
    return Agent(bound, SourceActor(bound))


def greedy_agent(bound: Bound) -> Agent:
    if not bound.ACTION_SPACE.is_listed:
        raise InputError("no policy is greedy on this bound, since the actions cannot be listed; use `solve`")
    return Agent(bound, GreedyActor(bound))
