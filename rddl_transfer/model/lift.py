"""Ground expressions back to syntax that a person can read and pyRDDLGym can load."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction

from rddl_transfer.errors import InputError
from rddl_transfer.language import syntax as s
from rddl_transfer.language.task import Key, Task
from rddl_transfer.meaning.operators import COMPARISONS, INFIX, Op
from rddl_transfer.model.expr import ONE, Expr, postorder
from rddl_transfer.model.families import Weighted, gather, in_instance_order
from rddl_transfer.model.terms import Terms

# pyRDDLGym recurses once or twice for each operand of a chain, so long ones are bracketed in groups.
LONGEST_CHAIN = 24
DEEPEST = 40
LARGEST_REPEATED = 30
MIRRORED = {"<": ">", "<=": ">=", "==": "=="}
GROUPS = ({"+", "-"}, {"*", "/"})


class Lifter:
    """Nodes in `names` are written as those fluents. Draws with several readers, and parts that are deep or
    large and repeated, become new interm fluents, listed in `helpers`."""

    def __init__(
        self, task: Task, roots: Sequence[Expr], names: Mapping[Expr, Key], *, is_for_a_file: bool = False
    ) -> None:
        self._task, self._names = task, names
        self.helpers: list[tuple[s.PVariable, s.Cpf]] = []
        self._nodes: dict[Expr, s.Node] = {expr: fluent_syntax(key) for expr, key in names.items()}
        order = postorder(roots, names)
        readers = Counter([*roots, *(arg for expr in order for arg in expr.args)])
        size: Counter[Expr] = Counter()
        depth: Counter[Expr] = Counter()
        draws: Counter[Expr] = Counter()
        for expr in order:
            self._nodes[expr] = self._syntax(expr, [self._nodes[arg] for arg in expr.args])
            size[expr] = 1 + sum(size[arg] for arg in expr.args)
            depth[expr] = 1 + max((depth[arg] for arg in expr.args), default=0)
            draws[expr] = expr.op is Op.DRAW or any(draws[arg] for arg in expr.args)
            repeated = readers[expr] > 1 and (draws[expr] or size[expr] > LARGEST_REPEATED)
            if (repeated or depth[expr] > DEEPEST) and not _reads_next_state(self._nodes[expr]):
                self._nodes[expr] = self._helper(expr)
                size[expr] = depth[expr] = draws[expr] = 0
            elif repeated and draws[expr] and is_for_a_file and _is_reused_in_a_term(expr, roots, names):
                cause = "the reward reuses a draw that reads a next-state fluent, which RDDL cannot write out"
                raise InputError(cause, task.domain.reward.at)

    def __call__(self, expr: Expr) -> s.Node:
        return self._nodes[expr]

    def weighted_sum(self, terms: Terms) -> s.Node:
        """Terms that are the same for all objects become one `sum`. The rest follow the instance's order."""
        ordered = in_instance_order(terms, self._task, self._names)
        if list(ordered.values()) == [1] and next(iter(ordered)).type == "bool":
            return s.Chain(("*",), (s.Constant(1.0), self(next(iter(ordered)))))
        weighted = [(weight, self(term)) for term, weight in ordered.items() if term is not ONE]
        families, singles = gather(weighted, self._task)
        sums: list[Weighted] = [
            (Fraction(1), s.Aggregate("sum", variables, _total(body))) for variables, body in families.items()
        ]
        if ONE in ordered:
            singles.append((ordered[ONE], None))
        return _total(sums + singles)

    def _helper(self, expr: Expr) -> s.Node:
        taken = self._task.pvariables.keys() | self._task.type_of.keys()
        name = f"diff-part-{len(self.helpers) + 1}"
        while name in taken:
            name += "x"
        self.helpers.append(
            (s.PVariable(name, (), "interm-fluent", expr.type), s.Cpf(name, (), self._nodes[expr]))
        )
        return s.Reference(name)

    def _syntax(self, expr: Expr, args: list[s.Node]) -> s.Node:
        match expr.op:
            case Op.CONSTANT:
                return self._constant(expr)
            case Op.STATE | Op.ACTION:
                return fluent_syntax(expr.payload)
            case Op.SHARED:
                return args[0]
            case Op.DRAW if expr.is_enum:
                labels = tuple(map(s.Literal, self._task.objects[expr.type]))
                return s.DiscreteDraw("Discrete", expr.type, labels, tuple(args))
            case Op.DRAW:
                return s.Draw(expr.payload.distribution, tuple(args))
            case Op.NOT if isinstance(args[0], s.Chain) and args[0].ops == ("==",):
                return args[0]._replace(ops=("~=",))
            case Op.NOT | Op.NEG:
                return s.Unary("~" if expr.op is Op.NOT else "-", args[0])
            case Op.AND | Op.OR | Op.COUNT:
                return joined({Op.AND: "^", Op.OR: "|", Op.COUNT: "+"}[expr.op], args)
            case Op.IF if (factor := _guarded_factor(expr)) and _reads_next_state(self(factor)):
                # It cannot become a helper, so the guard would write its draws twice. RDDL's `*` guards too.
                other = self(next(arg for arg in expr.args[2].args if arg is not factor))
                # pyRDDLGym would look at a plain fluent first.
                other = s.Chain(("+",), (other, s.Constant(0))) if isinstance(other, s.Reference) else other
                return s.Chain(("*",), (self(factor), other))
            case Op.IF:
                return s.If(*args)  # type: ignore[arg-type]
            case op if op in COMPARISONS and expr.args[0].is_constant:
                return s.Chain((MIRRORED[INFIX[op]],), (args[1], args[0]))
            case op if op in INFIX:
                left = args[0]
                if isinstance(left, s.Chain) and any({left.ops[0], INFIX[op]} <= group for group in GROUPS):
                    return s.Chain((*left.ops, INFIX[op]), (*left.args, args[1]))
                return s.Chain((INFIX[op],), tuple(args))
        return s.Call(expr.op.record.spelling, tuple(args))

    def _constant(self, expr: Expr) -> s.Node:
        if expr.is_enum:
            return s.Literal(self._task.objects[expr.type][expr.payload])
        if math.isfinite(expr.payload):
            return s.Constant(expr.payload)
        sign = 0.0 if math.isnan(expr.payload) else math.copysign(1.0, expr.payload)
        return s.Chain(("/",), (s.Constant(sign), s.Constant(0.0)))


def _is_reused_in_a_term(part: Expr, roots: Sequence[Expr], names: Mapping[Expr, Key]) -> bool:
    """Two terms may each make a draw anew, since that keeps the mean of their sum."""
    return any(sum(_times_written(part, expr) for expr in postorder([root], names)) > 1 for root in roots)


def _times_written(part: Expr, expr: Expr) -> int:
    """A guarded product is written as the product alone, which takes back the use in its test."""
    return -1 if _guarded_factor(expr) is part else expr.args.count(part)


def _guarded_factor(expr: Expr) -> Expr | None:
    """`a`, if this is `if (a == 0) then 0 else a * b`, as which a product with a partial `b` is held."""
    if expr.op is not Op.IF:
        return None
    test, then, product = expr.args
    if test.op is not Op.EQUAL or product.op is not Op.MUL or product.args.count(test.args[0]) != 1:
        return None
    # In a divisor the zero is `a` itself, which keeps its sign.
    zeros = [test.args[1]] if then is test.args[0] else [test.args[1], then]
    is_guard = all(zero.is_constant and zero.payload == 0 for zero in zeros)
    return test.args[0] if is_guard else None


def fluent_syntax(key: Key) -> s.Reference:
    return s.Reference(key[0], tuple(map(s.Literal, key[1])))


def joined(op: str, parts: Sequence[s.Node]) -> s.Node:
    if len(parts) > LONGEST_CHAIN:
        return joined(
            op, [joined(op, parts[i : i + LONGEST_CHAIN]) for i in range(0, len(parts), LONGEST_CHAIN)]
        )
    return parts[0] if len(parts) == 1 else s.Chain((op,) * (len(parts) - 1), tuple(parts))


def _total(terms: Sequence[Weighted]) -> s.Node:
    signed: list[tuple[bool, s.Node]] = []
    for weight, term in terms:
        size = s.Constant(float(abs(weight)))
        if term is None:
            signed.append((weight < 0, size))
        else:
            signed.append((weight < 0, term if abs(weight) == 1 else s.Chain(("*",), (size, term))))
    groups = [_signed_sum(signed[i : i + LONGEST_CHAIN]) for i in range(0, len(signed), LONGEST_CHAIN)]
    return joined("+", groups) if groups else s.Constant(0.0)


def _signed_sum(signed: Sequence[tuple[bool, s.Node]]) -> s.Node:
    negative, first = signed[0]
    if (
        negative
        and isinstance(first, s.Chain)
        and first.ops == ("*",)
        and isinstance(first.args[0], s.Constant)
    ):
        first = first._replace(args=(s.Constant(-first.args[0].value), first.args[1]))
    elif negative:
        first = s.Unary("-", first)
    if len(signed) == 1:
        return first
    return s.Chain(
        tuple("-" if minus else "+" for minus, _ in signed[1:]), (first, *(n for _, n in signed[1:]))
    )


def _reads_next_state(root: s.Node) -> bool:
    """An interm fluent may not."""
    return any(isinstance(node, s.Reference) and node.name.endswith("'") for node in s.walk(root))
