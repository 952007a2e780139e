"""Name, arity, type and dependency checks on a task, before anything is grounded."""

from __future__ import annotations

import graphlib
from collections.abc import Iterable, Sequence

from rddl_transfer import limits
from rddl_transfer.errors import InputError, LimitError, Place, unknown
from rddl_transfer.language import syntax as s
from rddl_transfer.language.task import NUMERIC, Task, scalar_type, widens, written
from rddl_transfer.meaning.distributions import DISTRIBUTIONS
from rddl_transfer.meaning.operators import COMPOSED, FUNCTIONS, WIDEST

# The type of each variable that is bound.
Variables = dict[str, str]

# The number of `_` slots in each argument.
VECTOR_SLOTS = {
    "MultivariateNormal": (1, 2),
    "MultivariateStudent": (1, 2, 0),
    "Dirichlet": (1,),
    "Multinomial": (0, 1),
}
CHOOSING = ("argmax", "argmin", "Discrete", "UnnormDiscrete")
AGGREGATIONS = ("sum", "prod", "avg", "min", "max", "forall", "exists", "det", *CHOOSING)

STATE = frozenset({"non-fluent", "state-fluent"})
BEFORE_STEP = STATE | {"action-fluent", "derived-fluent", "interm-fluent"}
AFTER_STEP = BEFORE_STEP | {"next-state fluent"}
READABLE = {
    "derived-fluent": STATE | {"derived-fluent"},
    "interm-fluent": BEFORE_STEP,
    "state-fluent": AFTER_STEP,
    "observ-fluent": AFTER_STEP,
    "reward": AFTER_STEP,
    s.PRECONDITIONS: STATE | {"action-fluent"},
    s.INVARIANTS: STATE,
    s.TERMINATION: STATE,
}


def check_task(task: Task) -> None:
    checker = Checker(task)
    defined = [p for p in task.domain.pvariables if p.kind in READABLE]
    checker.check_cpfs(task.domain.cpfs, {cpf_name(p): (p, READABLE[p.kind]) for p in defined})
    for declared in defined:
        if cpf_name(declared) not in task.cpfs:
            raise InputError(f"{declared.kind} '{declared.name}' has no CPF", declared.at)
    checker.check(task.domain.reward, {}, "real", "the reward", READABLE["reward"])
    for kind in (s.PRECONDITIONS, s.INVARIANTS, s.TERMINATION):
        for condition in task.conditions(kind):
            checker.check(condition, {}, "bool", f"an entry of {kind}", READABLE[kind])
    for declared in task.domain.pvariables:
        if declared.kind != "non-fluent" and task.count(declared.parameters) > limits.GROUND_FLUENTS:
            cause = f"'{declared.name}' is over the size limit of {limits.GROUND_FLUENTS:,} ground fluents"
            raise LimitError(cause, declared.at)
        if declared.kind in (*STATE, "action-fluent") and declared.default is None:
            for args in task.groundings(declared.parameters):
                task.value(declared.name, args)
    evaluation_order(task.domain.cpfs)


def cpf_name(declared: s.PVariable) -> str:
    return f"{declared.name}'" if declared.kind == "state-fluent" else declared.name


def names_read(root: s.Node) -> list[str]:
    return list(dict.fromkeys(node.name for node in s.walk(root) if isinstance(node, s.Reference)))


def evaluation_order(cpfs: Iterable[s.Cpf]) -> list[s.Cpf]:
    by_name = {cpf.name: cpf for cpf in cpfs}
    reads = {
        name: [read for read in names_read(cpf.body) if read in by_name] for name, cpf in by_name.items()
    }
    try:
        return [by_name[name] for name in graphlib.TopologicalSorter(reads).static_order()]
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise InputError(f"cyclic CPFs: {' reads '.join(cycle)}", by_name[cycle[0]].at) from None


class Checker:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._ground_size = 0
        self._reader = ""
        self._readable: frozenset[str] = frozenset()

    def check_cpfs(
        self, cpfs: Sequence[s.Cpf], definable: dict[str, tuple[s.PVariable, frozenset[str]]]
    ) -> None:
        seen = set()
        for cpf in cpfs:
            if cpf.name not in definable:
                raise unknown("CPF", cpf.name, definable, cpf.at)
            if cpf.name in seen:
                raise InputError(f"'{cpf.name}' is defined twice", cpf.at)
            seen.add(cpf.name)
            declared, readable = definable[cpf.name]
            if not len(cpf.parameters) == len(set(cpf.parameters)) == len(declared.parameters):
                wanted = written(cpf.name, declared.parameters)
                raise InputError(f"{wanted} needs {len(declared.parameters)} distinct parameter(s)", cpf.at)
            scope = dict(zip(cpf.parameters, declared.parameters))
            self.check(cpf.body, scope, declared.type, f"the CPF of {cpf.name}", readable)

    def check(
        self, root: s.Node, scope: Variables, wanted: str, reader: str, readable: frozenset[str]
    ) -> None:
        self._reader, self._readable = reader, readable
        self._expect(root, scope, wanted, reader)

    def type_of(self, node: s.Node, scope: Variables) -> str:
        """The type of a part of a task that has passed its checks."""
        self._ground_size, self._readable = 0, AFTER_STEP
        return self._type(node, scope)

    def _grow(self, size: int, at: Place | None) -> None:
        self._ground_size += size
        if self._ground_size > limits.GROUND_SIZE:
            raise LimitError(
                f"the ground task is over the size limit of {limits.GROUND_SIZE:,} operations", at
            )

    def _expect(self, node: s.Node, scope: Variables, wanted: str, role: str) -> str:
        return self._require(self._type(node, scope), wanted, role, node)

    def _require(self, found: str, wanted: str, role: str, node: s.Node) -> str:
        if not widens(found, wanted):
            expected = "a number" if wanted == "real" else f"of type {wanted}"
            raise InputError(f"{role} must be {expected}, found type {found}", node.at)
        return found

    def _numbers(self, args: Sequence[s.Node], scope: Variables, role: str, wanted: str = "real") -> str:
        return max(["int", *(self._expect(arg, scope, wanted, role) for arg in args)], key=NUMERIC.index)

    def _common(self, branches: Sequence[s.Node], scope: Variables) -> str:
        widest = self._type(branches[0], scope)
        for branch in branches[1:]:
            found = self._type(branch, scope)
            if widens(widest, found):
                widest = found
            self._require(found, widest if widest not in NUMERIC else "real", "this branch", branch)
        return widest

    def _type(self, node: s.Node, scope: Variables) -> str:
        self._grow(self._task.count(scope.values()), node.at)
        match node:
            case s.Constant(value):
                return scalar_type(value)
            case s.Literal(name):
                if name not in self._task.type_of:
                    raise unknown("enum value", name, self._task.type_of, node.at)
                return self._task.type_of[name]
            case s.Variable(name):
                if name not in scope:
                    raise unknown("variable", name, scope, node.at)
                return scope[name]
            case s.Reference():
                return self._reference(node, scope)
            case s.Unary("~", operand):
                return self._expect(operand, scope, "bool", "the operand of '~'")
            case s.Unary(_, operand):
                return self._numbers([operand], scope, "the operand of '-'")
            case s.Chain():
                return self._chain(node, scope)
            case s.If():
                branches, otherwise = node.unrolled()
                for condition, _ in branches:
                    self._expect(condition, scope, "bool", "the condition of 'if'")
                return self._common([*(value for _, value in branches), otherwise], scope)
            case s.Switch(subject, labels, args):
                self._labels(node, self._type(subject, scope), labels)
                return self._common(args, scope)
            case s.Call(function, args):
                if function not in FUNCTIONS and function not in COMPOSED:
                    raise unknown("function", function, [*FUNCTIONS, *COMPOSED], node.at)
                record = (COMPOSED[function][0] if function in COMPOSED else FUNCTIONS[function]).record
                _check_arity(function, record.arity, node)
                widest = self._numbers(args, scope, f"an argument of {function}", record.operands)
                return widest if record.result == WIDEST else record.result
            case s.Draw("KronDelta" | "DiracDelta" as name, args):
                _check_arity(name, 1, node)
                return self._type(args[0], scope)
            case s.Draw(name, args):
                distribution = DISTRIBUTIONS[name]
                _check_arity(name, len(distribution.parameters), node)
                for arg, parameter in zip(args, distribution.parameters):
                    self._expect(arg, scope, parameter.type, f"the {parameter.name} of {name}")
                return distribution.type
            case s.DiscreteDraw(_, type_, labels, args):
                self._labels(node, type_, labels)
                self._numbers(args, scope, "a probability")
                return type_
            case s.VectorDraw():
                return self._vector_draw(node, scope)
            case s.Aggregate():
                return self._aggregate(node, scope)
            case s.Matrix(op, row, column, body):
                sides = {self._task.count([self._type(s.Variable(v, node.at), scope)]) for v in (row, column)}
                if row == column or (len(sides) > 1 and op != "pinverse"):
                    raise InputError(f"{op} needs a square matrix over two distinct variables", node.at)
                self._numbers([body], scope, f"an entry of {op}")
                return "real"
        raise AssertionError(node)

    def _reference(self, node: s.Reference, scope: Variables) -> str:
        task, name = self._task, node.name.removesuffix("'")
        declared = task.pvariables.get(name)
        if node.name in task.type_of and not node.args and not (declared and declared.parameters):
            if declared:
                raise InputError(
                    f"'{name}' names both an object and a fluent; write the object as @{name}", node.at
                )
            return task.type_of[name]
        if declared is None:
            raise unknown("name", name, [*task.pvariables, *task.type_of], node.at)
        kind = declared.kind
        if name != node.name:
            if kind != "state-fluent":
                raise InputError(f"only a state-fluent can be primed, and '{name}' is a {kind}", node.at)
            kind = "next-state fluent"
        if kind not in self._readable:
            raise InputError(f"{self._reader} cannot read the {kind} {node.name}", node.at)
        _check_arity(written(name, declared.parameters), len(declared.parameters), node)
        for arg, type_ in zip(node.args, declared.parameters):
            self._expect(arg, scope, type_, f"this argument of {name}")
        return declared.type

    def _chain(self, node: s.Chain, scope: Variables) -> str:
        if node.ops[0] in ("+", "-", "*", "/"):
            widest = self._numbers(node.args, scope, "an operand of arithmetic")
            return "real" if "/" in node.ops else widest
        if node.ops[0] in ("^", "|", "=>", "<=>"):
            self._numbers(node.args, scope, f"an operand of '{node.ops[0]}'", "bool")
            return "bool"
        left = self._type(node.args[0], scope)
        for op, operand in zip(node.ops, node.args[1:]):
            wanted = left if left not in NUMERIC and op in ("==", "~=") else "real"
            self._require(left, wanted, f"an operand of '{op}'", node)
            self._expect(operand, scope, wanted, f"an operand of '{op}'")
            left = "bool"
        return left

    def _labels(self, node: s.Node, type_: str, labels: Sequence[s.Literal | None]) -> None:
        if type_ not in self._task.objects:
            raise InputError(f"expected an enum type, found '{type_}'", node.at)
        for label in filter(None, labels):
            self._task.check_member(label, type_)
        names = [label.name if label else None for label in labels]
        if len(set(names)) < len(names):
            raise InputError("a case is listed twice", node.at)
        missing = set(self._task.objects[type_]).difference(names)
        if missing and None not in names:
            raise InputError(f"no case for @{min(missing)}", node.at)

    def _aggregate(self, node: s.Aggregate, scope: Variables) -> str:
        if node.op not in AGGREGATIONS:
            raise unknown("aggregation", node.op, AGGREGATIONS, node.at)
        inner = dict(scope)
        for variable, type_ in node.variables:
            if type_ not in self._task.objects:
                raise unknown("type", type_, self._task.objects, node.at)
            if variable in inner:
                raise InputError(f"{variable} is already bound here", node.at)
            inner[variable] = type_
        role, types = f"the body of {node.op}", [type_ for _, type_ in node.variables]
        if node.op in ("forall", "exists"):
            return self._expect(node.body, inner, "bool", role)
        widest = self._numbers([node.body], inner, role)
        if node.op == "det" and (
            len(types) != 2 or self._task.count(types[:1]) != self._task.count(types[1:])
        ):
            raise InputError("det needs a square matrix over two variables", node.at)
        if node.op in CHOOSING:
            if len(types) != 1:
                raise InputError(f"{node.op} takes one variable", node.at)
            return types[0]
        return "real" if node.op in ("avg", "det") else widest

    def _vector_draw(self, node: s.VectorDraw, scope: Variables) -> str:
        slots = VECTOR_SLOTS[node.distribution]
        _check_arity(node.distribution, len(slots), node)
        inner = {v: type_ for v, type_ in scope.items() if v != node.variable}
        inner["_"] = self._type(s.Variable(node.variable, node.at), scope)
        for arg, wanted in zip(node.args, slots):
            if sum(isinstance(slot, s.Variable) and slot.name == "_" for slot in arg.args) != wanted:
                raise InputError(f"this argument of {node.distribution} needs {wanted} '_' slot(s)", arg.at)
        self._numbers(node.args, inner, f"a parameter of {node.distribution}")
        return "int" if node.distribution == "Multinomial" else "real"


def _check_arity(name: str, wanted: int | None, node: s.Reference | s.Call | s.Draw | s.VectorDraw) -> None:
    if len(node.args) != wanted:
        raise InputError(f"{name} takes {wanted} argument(s), found {len(node.args)}", node.at)
