"""A policy as an RDDL `policy` block that pyRDDLGym can run on the user's own domain."""

from __future__ import annotations

from collections.abc import Mapping

from rddl_transfer.language import syntax as s
from rddl_transfer.language.printer import print_blocks
from rddl_transfer.language.task import written
from rddl_transfer.model.dynamics import Dynamics, typed_constant
from rddl_transfer.model.expr import Expr
from rddl_transfer.model.lift import joined
from rddl_transfer.policy.tree import Split, Tree, leaf_actions


class PolicyWriter:
    """pyRDDLGym lets a policy name enum values but not objects, so each object that is needed gets a
    derived fluent that picks it by its place in the instance."""

    def __init__(self, dynamics: Dynamics) -> None:
        self._task = dynamics.task
        self._enums = {definition.name for definition in self._task.domain.types if definition.members}
        self._needed: dict[str, int] = {}

    def fresh(self, name: str) -> str:
        while name in self._task.pvariables or name in self._task.type_of:
            name += "-x"
        return name

    def member(self, name: str) -> s.Node:
        type_ = self._task.type_of[name]
        if type_ in self._enums:
            return s.Literal(name)
        self._needed[type_] = max(self._needed.get(type_, 0), self._task.objects[type_].index(name) + 1)
        return s.Reference(self.fresh(f"the-{name}"))

    def fluent(self, fluent: Expr) -> s.Node:
        name, args = fluent.payload
        return s.Reference(name, tuple(map(self.member, args)))

    def value(self, value: float, type_: str) -> s.Node:
        if type_ in self._task.objects:
            return self.member(self._task.objects[type_][int(value)])
        return s.Constant(typed_constant(value, type_).payload)

    def text(
        self, name: str, choices: Mapping[Expr, s.Node], derived: Mapping[str, s.Node], comment: str
    ) -> str:
        """`choices` holds the action fluents that may leave their defaults. `derived` fluents are ints."""
        pvariables = [s.PVariable(helper, (), "derived-fluent", "int") for helper in derived]
        cpfs = [s.Cpf(helper, (), body) for helper, body in derived.items()]
        cpfs += [self._action_cpf(declared, choices) for declared in self._task.of_kind("action-fluent")]
        for type_, count in self._needed.items():
            earlier: list[s.Node] = []
            for member in self._task.objects[type_][:count]:
                helper = self.fresh(f"the-{member}")
                is_later = joined("^", earlier) if earlier else s.Constant(True)
                pvariables.append(s.PVariable(helper, (), "derived-fluent", type_))
                cpfs.append(s.Cpf(helper, (), s.Aggregate("argmax", (("?o", type_),), is_later)))
                earlier.append(s.Chain(("~=",), (s.Variable("?o"), s.Reference(helper))))
        lines = comment.splitlines()
        if self._needed:
            lines.append("the-NAME is the object NAME, picked by its place in the instance.")
        block = s.Policy(name, None, (), tuple(pvariables), tuple(cpfs))
        return "".join(f"// {line}\n" for line in lines) + print_blocks([block])

    def _action_cpf(self, declared: s.PVariable, choices: Mapping[Expr, s.Node]) -> s.Cpf:
        parameters = tuple(f"?x{index + 1}" for index in range(len(declared.parameters)))
        fluents = {fluent.payload: fluent for fluent in choices}
        groundings = list(self._task.groundings(declared.parameters))
        default = self._task.value(declared.name, groundings[0])
        body = self.member(default) if isinstance(default, str) else s.Constant(default)
        for args in reversed(groundings):
            if (fluent := fluents.get((declared.name, args))) is None:
                continue
            tests = [s.Chain(("==",), (s.Variable(p), self.member(arg))) for p, arg in zip(parameters, args)]
            body = s.If(joined("^", tests), choices[fluent], body) if tests else choices[fluent]
        return s.Cpf(declared.name, parameters, body)


def tree_text(tree: Tree, dynamics: Dynamics) -> str:
    writer, states = PolicyWriter(dynamics), dynamics.states
    choice = s.Reference(writer.fresh("choice"))

    def branch(node: Tree) -> s.Node:
        if not isinstance(node, Split):
            return s.Constant(node)
        fluent = states[node.column]
        if fluent.type == "bool":
            return s.If(writer.fluent(fluent), branch(node.otherwise), branch(node.then))
        test = s.Chain(
            ("==" if node.is_equality else "<=",),
            (writer.fluent(fluent), writer.value(node.value, fluent.type)),
        )
        return s.If(test, branch(node.then), branch(node.otherwise))

    used = sorted(set(leaf_actions(tree)))
    changed: dict[int, list[str]] = {index: [] for index in used}
    choices = {}
    for column, (fluent, default) in enumerate(zip(dynamics.action_fluents, dynamics.action_defaults)):
        tests: dict[float, list[s.Node]] = {}
        for index in used:
            if (value := dynamics.listed_actions[index, column]) != default.payload:
                tests.setdefault(value, []).append(s.Chain(("==",), (choice, s.Constant(index))))
                shown = dynamics.members(fluent)[int(value)] if fluent.is_enum else f"{value:g}"
                changed[index].append(
                    written(*fluent.payload) + ("" if fluent.type == "bool" and value else f" = {shown}")
                )
        body = writer.value(default.payload, fluent.type)
        for value, when in tests.items():
            is_switch = fluent.type == "bool" and value
            body = (
                joined("|", when)
                if is_switch
                else s.If(joined("|", when), writer.value(value, fluent.type), body)
            )
            choices[fluent] = body
    legend = [f"  {index}: {', '.join(parts) or 'no-op'}" for index, parts in changed.items()]
    comment = "\n".join([f"A decision tree. Its leaf, {choice.name}, is an index into ACTIONS:", *legend])
    return writer.text("extracted_tree", choices, {choice.name: branch(tree)}, comment)
