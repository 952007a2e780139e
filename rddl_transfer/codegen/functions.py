"""Generated functions. Each runs in this process, and can be written into a standalone module."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rddl_transfer.codegen.code import Body, fluent_variables, generate
from rddl_transfer.codegen.library import library
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import Expr, postorder
from rddl_transfer.runtime.states import Columns, Generated


@dataclass(frozen=True, eq=False)
class Function:
    """Called with a list of columns for each parameter and then, if it `takes_noise`, a (noise, N) array."""

    name: str
    body: Body
    # For each parameter, the variable of each entry that the body reads, by its place.
    parameters: dict[str, dict[int, str]]
    takes_noise: bool = False

    @property
    def noise(self) -> int:
        return self.body.noise

    def source(self, name: str) -> str:
        lines = [
            f"{variable} = {p}[{i}]" for p, read in self.parameters.items() for i, variable in read.items()
        ]
        lines += [*self.body.statements, "return (", *(f"    {result}," for result in self.body.results), ")"]
        parameters = [*self.parameters, "noise"] if self.takes_noise else self.parameters
        return f"def {name}({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in lines)

    def __call__(self, *columns: Any) -> Columns:
        with np.errstate(all="ignore"):
            return self._compiled(*columns)

    @cached_property
    def _compiled(self) -> Generated:
        homes = {name: importlib.import_module(library()[name].module) for name in self.body.helpers}
        namespace: dict[str, Any] = {"np": np} | {name: getattr(home, name) for name, home in homes.items()}
        exec(self.source(self.name), namespace)
        return namespace[self.name]


def function(
    name: str,
    roots: Sequence[Expr],
    parameters: Mapping[str, Sequence[Expr]],
    dynamics: Dynamics,
    *,
    takes_noise: bool = False,
) -> Function:
    """A parameter lists fluents, or other leaves that stand for values which the caller supplies."""
    known, read = fluent_variables(dynamics), set(postorder(roots))
    variables = {
        leaf: known.get(leaf, f"{parameter}_{index}")
        for parameter, leaves in parameters.items()
        for index, leaf in enumerate(leaves)
    }
    places = {
        parameter: {index: variables[leaf] for index, leaf in enumerate(leaves) if leaf in read}
        for parameter, leaves in parameters.items()
    }
    return Function(name, generate(roots, variables), places, takes_noise)


def step_function(
    dynamics: Dynamics, rewards: Sequence[Expr], next_state: Mapping[Expr, Expr] | None = None
) -> Function:
    """`step(state, action, noise)`: each fluent's next value, each reward, and whether the episode ends."""
    next_state = dynamics.next_state if next_state is None else next_state
    ends = a.or_([dynamics.termination, a.not_(a.and_(dynamics.breakable_invariants))])
    values = [value if fluent.type == "bool" else a.number(value) for fluent, value in next_state.items()]
    roots = [*values, *map(a.number, rewards), *a.substitute([ends], next_state)]
    parameters = {"state": dynamics.states, "action": dynamics.action_fluents}
    return function("step", roots, parameters, dynamics, takes_noise=True)
