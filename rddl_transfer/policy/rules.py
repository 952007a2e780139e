"""A source policy: a value for each action fluent as a function of the state."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from rddl_transfer.codegen.functions import function
from rddl_transfer.codegen.probing import check_running
from rddl_transfer.errors import InputError, NotSymbolic
from rddl_transfer.language import syntax as s
from rddl_transfer.language.checks import STATE, Checker, evaluation_order
from rddl_transfer.language.files import File
from rddl_transfer.language.task import Task, check_declarations, list_objects
from rddl_transfer.model import algebra as a
from rddl_transfer.model.dynamics import Dynamics
from rddl_transfer.model.expr import FALSE, TRUE, Expr
from rddl_transfer.model.faults import wide_ints
from rddl_transfer.model.ground import Grounder
from rddl_transfer.runtime.objective import Objective
from rddl_transfer.runtime.policies import Rules

READABLE = STATE | {"derived-fluent", "param-fluent", "action-fluent"}
# Actions times the conditions and fluents of each: about a second of building expressions.
LARGEST_FALLBACK = 300_000


@dataclass(frozen=True, eq=False)
class RulePolicy:
    dynamics: Dynamics
    choice: dict[Expr, Expr]
    text: str

    @cached_property
    def is_allowed(self) -> Expr:
        """The states in which `choice` is legal."""
        return self.dynamics.allows(self.choice)

    @cached_property
    def policy(self) -> Rules:
        """As generated code."""
        roots = [*self.choice.values(), self.is_allowed]
        return Rules(function("rules", roots, {"state": self.dynamics.states}, self.dynamics))

    @cached_property
    def with_fallback(self) -> tuple[dict[Expr, Expr], Expr]:
        """The action that is really taken, and the states that have any legal action."""
        if self.is_allowed is TRUE:
            return self.choice, TRUE
        dynamics, options = self.dynamics, [(self.is_allowed, self.choice)]
        cost = len(dynamics.requirements) + len(self.choice)
        for index in range(len(dynamics.listed_actions)):
            if index * cost > LARGEST_FALLBACK:
                raise NotSymbolic("the preconditions are too large to follow the policy's fallback through")
            legal = dynamics.legal(index)
            if legal is not FALSE:
                options.append((legal, dynamics.action(index)))
            if legal is TRUE:
                break
        taken = {
            f: a.cases([(legal, act[f]) for legal, act in options[:-1]], options[-1][1][f])
            for f in self.choice
        }
        return taken, a.or_(legal for legal, _ in options[1:])


def read_rules(file: File, source: Task, dynamics: Dynamics) -> RulePolicy:
    """The file's `policy` block. It reads the non-fluents of the source task, for which it was written."""
    block = file.only(s.Policy)
    task = _as_task(block, source)
    grounder = Grounder(task)
    defined = {key: value for cpf in block.cpfs for key, value in grounder.definition(cpf.name).items()}
    if wide_ints(list(defined.values()), grounder.places, dynamics.ranges):
        episode = Objective("episode", 1.0, dynamics.task.horizon)
        check_running(dynamics, episode, list(defined.values()), grounder.places)
    defaults = dict(zip(dynamics.action_fluents, dynamics.action_defaults))
    choice = {fluent: defined.get(fluent.payload, default) for fluent, default in defaults.items()}
    # An action fluent with no CPF keeps its default, also for the CPFs that read it.
    values = zip(choice, a.substitute(choice.values(), defaults))
    return RulePolicy(
        dynamics, {f: value if f.type == "bool" else a.number(value) for f, value in values}, file.source.text
    )


def _as_task(block: s.Policy, source: Task) -> Task:
    """The source task with the policy's CPFs in place of its own."""
    if block.domain and block.domain.name != source.domain.name:
        cause = f"this policy is for the domain '{block.domain.name}', not '{source.domain.name}'"
        raise InputError(cause, block.domain.at)
    for declared in block.pvariables:
        if declared.kind == "state-fluent":
            cause = f"the policy is stateful: it remembers '{declared.name}', which a bound cannot follow"
            raise InputError(cause, declared.at)
        if declared.kind not in ("non-fluent", "param-fluent", "derived-fluent"):
            raise InputError(f"a policy cannot declare a {declared.kind}; use a derived-fluent", declared.at)
    for draw in (node for cpf in block.cpfs for node in s.walk(cpf.body) if s.is_draw(node)):
        raise InputError("the policy is random, and a bound needs a deterministic one", draw.at)
    own = tuple(p._replace(kind="non-fluent") if p.kind == "param-fluent" else p for p in block.pvariables)
    inherited = tuple(p for p in source.domain.pvariables if p.kind in (*STATE, "action-fluent"))
    domain = source.domain._replace(
        types=source.domain.types + block.types, pvariables=inherited + own, cpfs=block.cpfs
    )
    filled = [
        s.TypeDef(t.name, tuple(map(s.Literal, source.objects[t.name])))
        for t in domain.types
        if not t.members
    ]
    task = replace(source, domain=domain, objects=list_objects(domain, filled))
    check_declarations(task, domain.pvariables)
    definable = {
        p.name: (p, READABLE) for p in domain.pvariables if p.kind in ("action-fluent", "derived-fluent")
    }
    Checker(task).check_cpfs(block.cpfs, definable)
    for declared in own:
        if declared.kind == "derived-fluent" and declared.name not in task.cpfs:
            raise InputError(f"derived-fluent '{declared.name}' has no CPF", declared.at)
    evaluation_order(block.cpfs)
    return task
