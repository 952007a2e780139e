"""A pair, made ready for policies: its dynamics, its objective and its simulator."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from rddl_transfer.codegen.probing import check_running
from rddl_transfer.compiler.diffing import Paired
from rddl_transfer.compiler.stages import Stages
from rddl_transfer.emit.modules import load_simulator, simulator_source
from rddl_transfer.model.diff import Pair
from rddl_transfer.model.dynamics import Dynamics, ground_dynamics
from rddl_transfer.model.overflow import watching_ints
from rddl_transfer.model.regrouping import RewardTerms, reward_terms
from rddl_transfer.model.terms import Terms, add
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.simulation.protocols import Simulator
from rddl_transfer.simulation.scales import measure_scales
from rddl_transfer.store.folders import Arrays
from rddl_transfer.store.modules import load_module


@dataclass(frozen=True, eq=False)
class Transfer:
    paired: Paired
    dynamics: Dynamics
    objective: Objective
    terms: RewardTerms
    simulator_text: str
    simulator: Simulator
    scales: Arrays
    notes: list[str]

    @property
    def pair(self) -> Pair:
        return self.paired.pair

    @cached_property
    def target_terms(self) -> Terms:
        return add(self.terms.source, self.terms.diff)

    @property
    def allowance(self) -> float:
        """How far the return as written can lie from the sum of the terms' returns."""
        return float(self.terms.allowance * self.objective.total_weight(self.objective.horizon))

    @cached_property
    def source_dynamics(self) -> Dynamics:
        """With the source's own start, horizon and discount."""
        source = self.pair.source
        values = (source.constant(source.task.value(*fluent.payload)) for fluent in self.dynamics.states)
        return replace(self.dynamics, task=source.task, start=tuple(float(value.payload) for value in values))

    @cached_property
    def source_simulator(self) -> Simulator:
        task = self.pair.source.task
        objective = Objective("episode", task.discount, task.horizon)
        return load_simulator(self.source_dynamics, self.pair.source_reward, objective)

    @property
    def shares_episodes(self) -> bool:
        """Whether the two tasks differ in nothing but their rewards."""
        source, target = (
            (dynamics.start, dynamics.task.horizon, dynamics.task.discount)
            for dynamics in (self.source_dynamics, self.dynamics)
        )
        return source == target


def prepare(paired: Paired, objective_name: str, discount: float | None, stages: Stages) -> Transfer:
    pair = paired.pair
    objective, notes = _objective(paired, objective_name, discount)
    with stages("ground") as record:
        dynamics = watching_ints(ground_dynamics(pair.target), [pair])
        terms = reward_terms(pair, dynamics)
        listed = dynamics.joint_actions
        record |= {
            "state fluents": len(dynamics.states),
            "joint actions": 0 if listed is None else len(listed),
        }
    with stages("simulator"):
        check_running(dynamics, objective, [pair.source_reward, pair.target_reward], pair.source.places)
        text = simulator_source(dynamics, pair.target_reward, objective)
        simulator = load_module(text, "simulator.py")
        scales = measure_scales(simulator)
    return Transfer(paired, dynamics, objective, terms, text, simulator, scales, notes)


def _objective(paired: Paired, name: str, discount: float | None) -> tuple[Objective, list[str]]:
    source, target = paired.inputs.source, paired.inputs.target
    notes = []
    if discount is None and name == "discounted" and target.discount == 1:
        discount = 1 - 1 / target.horizon
        notes.append(
            f"the instance's discount is 1, so the bound and the learner use 1 - 1/horizon = {discount:.6g}; "
            "--objective episode keeps the instance's own"
        )
    elif discount is None:
        discount = target.discount
        if source.discount != discount:
            notes.append(f"the source's discount is {source.discount:g}; the target's, {discount:g}, is used")
    return Objective(name, float(discount), target.horizon), notes
