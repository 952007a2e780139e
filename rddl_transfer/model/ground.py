"""Lifted syntax to ground expressions, with non-fluents filled in and CPFs inlined, on demand."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from rddl_transfer import limits
from rddl_transfer.errors import InputError, LimitError, Place
from rddl_transfer.language import syntax as s
from rddl_transfer.language.checks import cpf_name, evaluation_order, names_read
from rddl_transfer.language.task import Key, Task, Value
from rddl_transfer.meaning.distributions import DISTRIBUTIONS
from rddl_transfer.meaning.operators import INFIX, Op
from rddl_transfer.model import algebra as a
from rddl_transfer.model.arithmetic import Arithmetic, exact_constant
from rddl_transfer.model.distributions import check_constants
from rddl_transfer.model.expr import FALSE, TRUE, ZERO, Expr, constant, live_nodes, node
from rddl_transfer.model.matrices import Rows, matrix_function, vector_draw
from rddl_transfer.model.terms import LARGEST_WEIGHT, too_heavy

Binding = dict[str, str]

ARITHMETIC = {symbol: op for op, symbol in INFIX.items()}
REWARD = "reward"
REDUCTIONS = {"min": Op.MIN, "max": Op.MAX}
RELATIONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "==": a.equal,
    "<=>": a.equal,
    "~=": lambda left, right: a.not_(a.equal(left, right)),
    ">": lambda left, right: a.apply(Op.LESS, right, left),
    ">=": lambda left, right: a.apply(Op.AT_MOST, right, left),
    "=>": lambda left, right: a.or_([a.not_(left), right]),
}


class Grounder:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.definitions: dict[Key, Expr] = {}
        # Of each draw, and of each result of arithmetic that pyRDDLGym does on ints.
        self.places: dict[Expr, Place | None] = {}
        self._rank = {cpf.name: rank for rank, cpf in enumerate(evaluation_order(task.domain.cpfs))}
        self._grounded: set[str] = set()
        self._leaves: dict[Key, Expr] = {}
        self._members = {
            member: constant(index, type_)
            for type_, members in task.objects.items()
            for index, member in enumerate(members)
        }
        self._reused: dict[tuple, Rows] = {}
        self._free: dict[int, tuple[str, ...] | None] = {}
        reals = [cpf_name(declared) for declared in task.of_kind("state-fluent") if declared.type == "real"]
        self._arithmetic = Arithmetic(task, self._ungrounded(reals), self.places)
        self._owner: Key = ("", ())
        self._draws_made: Counter[tuple] = Counter()
        self._bindings_left = limits.GROUND_BINDINGS
        self._nodes_allowed = live_nodes() + limits.GROUND_NODES
        self._rules: dict[type, Callable[..., Expr]] = {
            s.Constant: lambda given, _: exact_constant(given.value, given.at),
            s.Literal: lambda literal, _: self._members[literal.name],
            s.Variable: lambda variable, binding: self._members[binding[variable.name]],
            s.Reference: self._reference,
            s.Unary: self._unary,
            s.Chain: self._chain,
            s.If: self._if,
            s.Switch: self._switch,
            s.Call: self._call,
            s.Draw: self._draw,
            s.DiscreteDraw: self._discrete_draw,
            s.VectorDraw: self._vector_draw,
            s.Aggregate: self._aggregate,
            s.Matrix: self._matrix,
        }

    def expression(self, root: s.Node, owner: str) -> Expr:
        """The reward or a condition. `owner` keeps its draws apart from those of others."""
        self._define(names_read(root))
        self._owner = (owner, ())
        return self._ground(root, {})

    def definition(self, name: str) -> dict[Key, Expr]:
        """The ground CPFs of one pvariable."""
        self._define([name])
        keys = ((name, args) for args in self.task.groundings(self._declared(name).parameters))
        return {key: self.definitions[key] for key in keys}

    def fluents(self, kind: str) -> list[Expr]:
        return [
            self._leaf(declared.name, args)
            for declared in self.task.of_kind(kind)
            for args in self.task.groundings(declared.parameters)
        ]

    def constant(self, value: Value) -> Expr:
        return self._members[value] if isinstance(value, str) else constant(value)

    def _given_value(self, name: str, args: tuple[str, ...]) -> Expr:
        value = self.task.value(name, args)
        if isinstance(value, str):
            return self._members[value]
        return exact_constant(value, (self.task.assigned.get((name, args)) or self._declared(name)).at)

    def _declared(self, name: str) -> s.PVariable:
        return self.task.pvariables[name.removesuffix("'")]

    def _define(self, names: Sequence[str]) -> None:
        """Ground these CPFs and all that they read, in order, so that a chain of CPFs needs no recursion."""
        for cpf in self._ungrounded(names):
            self._grounded.add(cpf.name)
            variables = tuple(zip(cpf.parameters, self._declared(cpf.name).parameters))
            for binding in self._bindings(variables, {}, cpf.at):
                key = self._owner = (cpf.name, tuple(binding.values()))
                self.definitions[key] = a.shared(key, self._ground(cpf.body, binding))

    def _ungrounded(self, names: Sequence[str]) -> list[s.Cpf]:
        found: dict[str, s.Cpf] = {}
        pending = list(names)
        while pending:
            name = pending.pop()
            if name in self._rank and name not in self._grounded and name not in found:
                found[name] = self.task.cpfs[name]
                pending += names_read(found[name].body)
        return sorted(found.values(), key=lambda cpf: self._rank[cpf.name])

    def _bindings(
        self, variables: Sequence[tuple[str, str]], outer: Binding, at: Place | None
    ) -> Iterator[Binding]:
        names, types = [name for name, _ in variables], [type_ for _, type_ in variables]
        self._bindings_left -= self.task.count(types)
        if self._bindings_left < 0:
            raise LimitError(f"grounding is over the size limit of {limits.GROUND_BINDINGS:,} bindings", at)
        binding = dict(outer)
        for members in self.task.groundings(types):
            if live_nodes() > self._nodes_allowed:
                raise LimitError(f"grounding is over the size limit of {limits.GROUND_NODES:,} nodes", at)
            binding.update(zip(names, members))
            yield binding

    def _ground(self, root: s.Node, binding: Binding) -> Expr:
        return self._arithmetic.as_written(self._rules[type(root)](root, binding), root, binding)

    def _all(self, roots: Sequence[s.Node], binding: Binding) -> list[Expr]:
        return [self._ground(root, binding) for root in roots]

    def _leaf(self, name: str, args: tuple[str, ...]) -> Expr:
        key = (name, args)
        found = self._leaves.get(key) or self.definitions.get(key)
        if found is None:
            declared = self.task.pvariables.get(name)
            if declared is None or (declared.parameters and not args):
                found = self._members[name]
            elif declared.kind == "non-fluent":
                found = self._given_value(name, args)
            else:
                # A start value or a default that floats cannot hold is refused as well.
                if declared.type == "int":
                    self._given_value(name, args)
                found = node(
                    Op.STATE if declared.kind == "state-fluent" else Op.ACTION, (), declared.type, key
                )
            self._leaves[key] = found
        return found

    def _reference(self, reference: s.Reference, binding: Binding) -> Expr:
        members = [binding[arg.name] for arg in reference.args if type(arg) is s.Variable]
        if len(members) == len(reference.args):
            return self._leaf(reference.name, tuple(members))
        return self._lookup(reference.name, (), self._all(reference.args, binding))

    def _lookup(self, name: str, chosen: tuple[str, ...], args: list[Expr]) -> Expr:
        """A fluent whose arguments may depend on the state."""
        if not args:
            return self._leaf(name, chosen)
        members = self.task.objects[args[0].type]
        if args[0].is_constant:
            members = (members[args[0].payload],)
        return self._select(args[0], members, [self._lookup(name, (*chosen, m), args[1:]) for m in members])

    def _select(self, subject: Expr, members: Sequence[str], values: Sequence[Expr]) -> Expr:
        tests = (a.equal(subject, self._members[member]) for member in members)
        return a.cases(list(zip(tests, values[:-1])), values[-1])

    def _unary(self, unary: s.Unary, binding: Binding) -> Expr:
        operand = self._ground(unary.operand, binding)
        if unary.op == "~":
            return a.not_(operand)
        negated = a.apply(Op.NEG, operand)
        return negated if negated.is_constant else self._arithmetic.watched(negated, unary, binding)

    def _chain(self, chain: s.Chain, binding: Binding) -> Expr:
        if chain.ops[0] in ("^", "|"):
            connect, decisive = (a.and_, FALSE) if chain.ops[0] == "^" else (a.or_, TRUE)
            operands = []
            for arg in chain.args:
                operands.append(self._ground(arg, binding))
                if operands[-1] is decisive:
                    return decisive
            return connect(operands)
        result = self._ground(chain.args[0], binding)
        is_int = True
        for symbol, arg in zip(chain.ops, chain.args[1:]):
            if symbol == "=>" and result is FALSE:
                result = TRUE
            elif symbol in RELATIONS:
                result = RELATIONS[symbol](result, self._ground(arg, binding))
            else:
                if symbol == "*":
                    result = self._product(result, arg, binding)
                else:
                    with self._arithmetic.dividing(symbol == "/"):
                        operand = self._ground(arg, binding)
                    result = self._arithmetic.infix(ARITHMETIC[symbol], result, operand)
                is_int = is_int and symbol != "/" and self._arithmetic.are_ints([chain.args[0], arg], binding)
                self._arithmetic.watched(result, arg, binding, is_int=is_int)
        return result

    def _product(self, left: Expr, written: s.Node, binding: Binding) -> Expr:
        from_right = isinstance(written, s.Constant | s.Reference)
        # Over objects a factor that is always 0 settles the product on either side, which keeps it sparse.
        if left.is_constant and not left.payload and (binding or not from_right):
            return ZERO
        right = self._ground(written, binding)
        for factor in (left, right) if self._owner == (REWARD, ()) else ():
            if factor.is_constant and LARGEST_WEIGHT < abs(factor.payload) < math.inf:
                raise too_heavy(written.at)
        return self._arithmetic.product(left, right, from_right, over_objects=bool(binding))

    def _if(self, conditional: s.If, binding: Binding) -> Expr:
        branches, otherwise = conditional.unrolled()
        open_branches = []
        for test, value in branches:
            condition = self._ground(test, binding)
            if condition is TRUE:
                otherwise = value
                break
            if condition is not FALSE:
                open_branches.append((condition, self._ground(value, binding)))
        return a.cases(open_branches, self._ground(otherwise, binding))

    def _switch(self, switch: s.Switch, binding: Binding) -> Expr:
        subject = self._ground(switch.subject, binding)
        by_label = {label.name if label else None: value for label, value in zip(switch.labels, switch.args)}
        if subject.is_constant:
            member = self.task.objects[subject.type][subject.payload]
            return self._ground(by_label[member if member in by_label else None], binding)
        members = [label for label in by_label if label]
        values = [by_label[label] for label in (*members, None) if label in by_label]
        return self._select(subject, members, self._all(values, binding))

    def _call(self, call: s.Call, binding: Binding) -> Expr:
        last = call.args[-1]
        is_positive = isinstance(last, s.Constant) and last.value >= 0
        with self._arithmetic.dividing(call.function == "pow" and not is_positive):
            args = self._all(call.args, binding)
        return self._arithmetic.call(call, args, binding)

    def _new_draw(self, distribution: str, parameters: Sequence[Expr], type_: str, at: Place | None) -> Expr:
        check_constants(DISTRIBUTIONS[distribution], parameters, at)
        kind = (distribution, self._owner, tuple(parameters))
        self._draws_made[kind] += 1
        result = a.draw(a.Origin(*kind, self._draws_made[kind]), parameters, type_)
        self.places[result] = at
        return result

    def _draw(self, draw: s.Draw, binding: Binding) -> Expr:
        args = self._all(draw.args, binding)
        if not s.is_draw(draw):
            return args[0]
        return self._new_draw(draw.distribution, args, DISTRIBUTIONS[draw.distribution].type, draw.at)

    def _discrete_draw(self, draw: s.DiscreteDraw, binding: Binding) -> Expr:
        by_label = {label.name: chance for label, chance in zip(draw.labels, draw.args)}
        chances = self._all([by_label[member] for member in self.task.objects[draw.type]], binding)
        return self._categorical(draw.distribution, chances, draw.type, draw.at)

    def _categorical(self, name: str, chances: list[Expr], type_: str, at: Place | None) -> Expr:
        if name == "UnnormDiscrete":
            whole = a.total(chances)
            chances = [a.apply(Op.DIV, chance, whole) for chance in chances]
        return self._new_draw("Discrete", chances, type_, at)

    def _vector_draw(self, draw: s.VectorDraw, binding: Binding) -> Expr:
        chosen = self._members[binding[draw.variable]]
        key = (id(draw), *(member for variable, member in binding.items() if variable != draw.variable))
        if key not in self._reused:
            parameters = [self._slice(arg, binding, chosen.type) for arg in draw.args]
            drawn = vector_draw(draw.distribution, parameters, partial(self._new_draw, at=draw.at), draw.at)
            self._reused[key] = [drawn]
        return self._reused[key][0][chosen.payload]

    def _slice(self, reference: s.Reference, binding: Binding, type_: str) -> Rows:
        names = [arg.name for arg in reference.args if isinstance(arg, s.Variable | s.Literal)]
        entries = []
        for filling in map(iter, self.task.groundings([type_] * names.count("_"))):
            args = [next(filling) if name == "_" else binding.get(name, name) for name in names]
            entries.append(self._leaf(reference.name, tuple(args)))
        return _rows(entries, self.task.count([type_]))

    def _matrix(self, matrix: s.Matrix, binding: Binding) -> Expr:
        row, column = (self._members[binding[variable]] for variable in (matrix.row, matrix.column))
        key = (
            id(matrix),
            *(m for variable, m in binding.items() if variable not in (matrix.row, matrix.column)),
        )
        if key not in self._reused:
            sides = [(matrix.row, row.type), (matrix.column, column.type)]
            entries = [
                self._ground(matrix.body, inner) for inner in self._bindings(sides, binding, matrix.at)
            ]
            rows = _rows(entries, self.task.count([column.type]))
            if len(rows) != len(rows[0]):
                raise InputError("pinverse is supported only on a square matrix", matrix.at)
            self._reused[key] = matrix_function(matrix.op, rows, matrix.at)
        return self._reused[key][row.payload][column.payload]

    def _aggregate(self, aggregate: s.Aggregate, binding: Binding) -> Expr:
        """Aggregations that draw nothing are grounded once for each value of the variables that they read."""
        if id(aggregate) not in self._free:
            inside = list(s.walk(aggregate))
            read = {n.name for n in inside if isinstance(n, s.Variable)}
            is_fresh = any(s.is_draw(n) or isinstance(n, s.Matrix) for n in inside)
            self._free[id(aggregate)] = None if is_fresh else tuple(read.intersection(binding))
        free = self._free[id(aggregate)]
        if free is None or len(free) == len(binding):
            return self._aggregate_afresh(aggregate, binding)
        key = (id(aggregate), *(binding[variable] for variable in free))
        if key not in self._reused:
            self._reused[key] = [[self._aggregate_afresh(aggregate, binding)]]
        return self._reused[key][0][0]

    def _aggregate_afresh(self, aggregate: s.Aggregate, binding: Binding) -> Expr:
        op, variables, body, at = aggregate
        values = [self._ground(body, inner) for inner in self._bindings(variables, binding, at)]
        type_ = variables[0][1]
        match op:
            case "forall":
                return a.and_(values)
            case "exists":
                return a.or_(values)
            case "sum":
                return self._arithmetic.watched(a.total(values), aggregate, binding)
            case "prod":
                return self._arithmetic.watched(a.reduce(Op.MUL, values), aggregate, binding)
            case "avg":
                return a.apply(Op.DIV, a.total(values), constant(len(values)))
            case "det":
                return matrix_function(op, _rows(values, self.task.count([type_])), at)[0][0]
            case "argmax" | "argmin":
                return self._arithmetic.first_best(REDUCTIONS[op.removeprefix("arg")], values, type_)
            case "Discrete" | "UnnormDiscrete":
                return self._categorical(op, values, type_, at)
        return a.reduce(REDUCTIONS[op], values)


def _rows(entries: list[Expr], width: int) -> Rows:
    return [entries[start : start + width] for start in range(0, len(entries), width)]
