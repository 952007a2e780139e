"""Small random pairs, written from the records of the operators and the distributions.

They have few states, so that brute force is cheap. For that, a continuous draw is only compared with CUT or
added to the reward, and a count is capped at CAP.
"""

import random

from helpers import write_pair
from rddl_transfer.meaning.distributions import DISTRIBUTIONS
from rddl_transfer.meaning.operators import COMPOSED, FUNCTIONS, INFIX

CUT, CAP = 0.6, 2
OPERATORS = {
    **{name: op.record for name, op in FUNCTIONS.items()},
    **{name: outer.record for name, (outer, _) in COMPOSED.items()},
    **{symbol: op.record for op, symbol in INFIX.items() if op.record.result != "bool"},
}
COUNTS = [name for name, record in DISTRIBUTIONS.items() if record.type == "int"]
CONTINUOUS = [name for name, record in DISTRIBUTIONS.items() if record.type == "real"]
WITH_MEAN = [name for name in COUNTS + CONTINUOUS if DISTRIBUTIONS[name].mean]
DECLARATIONS = {
    "n": "int, default = 1",
    "flag": "bool, default = false",
    "mode": "tone, default = @low",
    "x": "real, default = 0.5",
    # This one can become NaN or infinite.
    "y": "real, default = 0.5",
}
VALUES = {"n": [-1, 0, 1, 2], "flag": [0, 1], "mode": [0, 1, 2], "x": [-1.5, 0.0, 0.5, 2.0], "y": [0.0, 2.0]}
ACTIONS = ["push", "pull"]


class Writer:
    """Random expressions over some fluents. With `draws` above 0 they may make that many draws."""

    def __init__(self, chance, fluents, draws=0, distributions=()):
        self.chance, self.pick, self.fluents = chance, chance.choice, list(fluents)
        self.draws, self.distributions = draws, distributions

    def named(self, *names):
        return [fluent for fluent in self.fluents if fluent.rstrip("'") in names]

    def flag(self):
        tests = [f"({n} {self.pick(['>', '==', '<='])} {self.pick([0, 1])})" for n in self.named("n")]
        tests += [f"({mode} == {self.pick(['@low', '@high'])})" for mode in self.named("mode")]
        for y in self.named("y"):
            tests += [
                f"({y} == {y})",
                f"(max[{y}, 0] >= 0)",
                f"({y} * n == 0)",
                f"(~({y} < 1))",
                f"(cos[{y}] <= 1)",
            ]
        return self.pick(tests + self.named("flag", "luck", *ACTIONS))

    def condition(self, depth):
        roll = self.chance.random()
        if self.draws and roll < 0.5:
            return self.coin()
        if not depth:
            return self.flag()
        if roll < 0.3 or roll > 0.85:
            left, right = self.condition(depth - 1), self.condition(depth - 1)
            return f"({left} {self.pick(['^', '|', '=>', '<=>'])} {self.pick(['', '~'])}{right})"
        left = self.number(depth)
        right = self.pick([left, "0", "0", "1", "0.5", "10", self.number(depth - 1)])
        return f"({self.pick(['', '', '~'])}({left} {self.pick(['<', '<=', '>', '>=', '==', '~='])} {right}))"

    def number(self, depth, whole=False):
        if not depth:
            reals = (
                [] if whole else ["0.0", "1.0", "0.5", "(-1.5)", "2.0", "NIL", *self.named("x", "mix") * 3]
            )
            return self.pick([*self.named("n") * 6, "0", "1", "2", "(-3)", self.flag(), *reals])
        roll = self.chance.random()
        if roll < 0.08:
            branches = (self.number(depth - 1, whole) for _ in range(2))
            return "(if ({}) then {} else {})".format(self.condition(depth - 1), *branches)
        if roll < 0.14:
            return self.aggregate(depth - 1, whole)
        if roll < 0.18:
            return f"(-{self.number(depth - 1, whole)})"
        name = self.pick([name for name, record in OPERATORS.items() if not whole or record.result != "real"])
        return self.operation("*" if roll < 0.28 else name, depth - 1, whole)

    def operation(self, name, depth, whole):
        record = OPERATORS[name]
        on_ints = record.operands == "int" or (whole and record.result != "int")
        operands = [self.number(self.chance.randint(0, depth), on_ints) for _ in range(record.arity)]
        # pyRDDLGym fails at the gamma of anything but a positive number, and at a negative power of an int.
        if name.endswith("gamma"):
            operands = [f"{self.pick(['0.5', '1', '3'])} + abs[{self.number(0, True)}]"]
        if name == "pow":
            operands[1] = f"abs[{operands[1]}]" if on_ints else f"{self.number(0)} + {self.pick('01')}.0"
        # There `0.5 * 0` is an int, and so its remainder by 0 is 0 (docs/rddl.md).
        if name == "fmod" and not on_ints:
            operands[0] += " + 0.0"
        return f"{name}[{', '.join(operands)}]" if name.isalpha() else f"({f' {name} '.join(operands)})"

    def aggregate(self, depth, whole):
        # Over objects a product of 0 and NaN differs from pyRDDLGym's (docs/rddl.md), and `mix` can be NaN.
        inner = Writer(self.chance, [fluent for fluent in self.fluents if fluent != "mix"])
        name = self.pick(["sum", "prod", "min", "max", "argmax", "argmin", "sum" if whole else "avg"])
        body = f"{inner.number(min(depth, 1), whole)} {self.pick('+-')} SIZE(?i{depth})"
        return f"{'SIZE' if 'arg' in name else ''}({name}_{{?i{depth} : thing}} [{body}])"

    def parameter(self, declared):
        """From a short list, so that parameters coincide in some states or under some actions."""
        if declared.type == "int":
            values = ["2", "0", "3", "700"]
        elif declared.high is not None:
            values = ["0.5", "0.5", "0.25", "1.0", "0.002"]
        else:
            values = ["0.5", "0.5", "2.0", "0.002", "75.0"]
        value, other = self.pick(values[:3]), self.pick(values)
        options = [value, value, f"if ({self.flag()}) then {value} else {other}"]
        # SciPy has no Normal without variance.
        if not declared.excludes_low and declared.name != "variance":
            options += [f"{value} * {self.flag()}"] * 2
        return f"({self.pick(options)})"

    def draw(self, name):
        self.draws -= 1
        parameters = [self.parameter(declared) for declared in DISTRIBUTIONS[name].parameters]
        if DISTRIBUTIONS[name].joint:
            parameters[1] = f"{parameters[0]} + 0.5 + {self.flag()}"
        return f"{name}({', '.join(parameters)})"

    def coin(self):
        name = self.pick(self.distributions)
        if self.draws > 1 and self.chance.random() < 0.5:
            return f"({self.test_of(name)} {self.pick(['^', '|', '<=>', '^ ~'])} {self.test_of(name)})"
        return self.test_of(name)

    def test_of(self, name):
        if name in CONTINUOUS:
            return f"({self.draw(name)} < {CUT})"
        if name in COUNTS:
            return f"(min[{self.draw(name)}, {CAP}] {self.pick(['>', '==', '<'])} 1)"
        return f"({self.tone()} == @mid)" if name == "Discrete" else self.draw(name)

    def tone(self):
        self.draws -= 1
        shift = f"0.25 * {self.flag()}"
        if self.chance.random() < 0.3:
            return f"UnnormDiscrete(tone, @low : 1, @mid : 2 * {self.flag()}, @high : 0.5)"
        return f"Discrete(tone, @low : 0.25 - {shift}, @mid : 0.5 + {shift}, @high : 0.25)"

    def term(self, is_wild):
        """A wild term may be undefined or huge, or hold huge parts that cancel."""
        value = Writer(self.chance, self.fluents).number(2)
        options = [self.condition(2), self.condition(1), f"(if (abs[{value}] < 50) then {value} else 1)"]
        if is_wild and self.chance.random() < 0.6:
            flag, big = self.pick(self.named("n")), self.pick(["1000000.0", "1000000000000000000.0"])
            options = [value, f"({big} * {flag} + 1.0 - {big} * {flag})"]
        return f"{self.pick(['1.0', '-2.0', '0.3', '-0.7'])} * {self.pick(options)}"


class RandomTask:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.fluents = ["n", chance.choice(["flag", "flag", "mode", "x", "y"])]
        # Most tasks keep to draws that can be proven.
        family = chance.choice([["Bernoulli"], ["Bernoulli", "Discrete"], COUNTS, COUNTS, CONTINUOUS])
        self.distributions = [*chance.choices(family, k=2), "Bernoulli"]
        self.sections = {"policy": [self.writer(self.fluents).condition(2) for _ in ACTIONS]}
        self.sections |= {"cpfs": self.cpfs(), "constraints": self.constraints()}
        self.is_wild = chance.random() < 0.2
        after = [*self.fluents, *(f"{fluent}'" for fluent in self.fluents), *ACTIONS, "mix", "luck"]
        shared, old, new = (
            self.writer(after, draws).term(self.is_wild)
            for draws in chance.choice([(1, 0, 0), (0, 0, 2), (0, 1, 1), (0, 0, 0)])
        )
        self.has_noise = chance.random() < 0.2
        new += f" + {chance.choice(['0.1', 'push', 'n'])} * noise" if self.has_noise else ""
        self.sections["rewards"] = [f"{shared} + K * {old}", f"{new} + K * {old} + {shared}"]

    def writer(self, fluents, draws=0):
        return Writer(self.chance, fluents, draws, self.distributions)

    def cpfs(self):
        pick, before = self.chance.choice, [*self.fluents, *ACTIONS]
        write = self.writer([*before, "mix", "luck"], pick([1, 2]))
        moved = pick(
            [
                write.number(2, whole=True),
                f"n + {write.condition(1)} - pull",
                f"n - {write.condition(2)} + push",
            ]
        )
        cpfs = {
            "mix": f"{self.writer(before).number(1)} + 0.0",
            "luck": self.writer(before, pick([0, 0, 1])).condition(1),
            "noise": self.writer(before, 1).draw(pick(WITH_MEAN)),
            "n'": pick([f"max[-1, min[2, {moved}]]", f"mod[{moved}, 3]", moved]),
        }
        if "flag" in self.fluents:
            cpfs["flag'"] = f"KronDelta({write.condition(2)})"
        if "mode" in self.fluents:
            moves = write.tone() if write.draws > 0 else "@high"
            moves = f"if ({write.condition(1)}) then mode else {moves}"
            cpfs["mode'"] = f"switch (mode) {{ case @high : @low, default : {moves} }}"
        if "x" in self.fluents:
            value = f"{self.writer(['n']).number(1)} + 0.0"
            cpfs["x'"] = f"DiracDelta(if (abs[{value}] < 50 ^ {write.condition(1)}) then {value} else 2.0)"
        if "y" in self.fluents:
            value = pick(["sqrt[n]", "1 / n", "ln[n]", "n / n", "asin[n]"])
            cpfs["y'"] = f"if ({write.condition(1)}) then {value} else {pick(['y', '0.5'])}"
        return [f"{head} = {body};" for head, body in cpfs.items()]

    def constraints(self):
        write, roll = self.writer(self.fluents), self.chance.random
        invariant = f"{write.condition(2)} | n == 1;" if roll() < 0.3 else ""
        sections = [f"state-invariants {{ n >= -1; ~(n > 2); {invariant} }};"]
        if roll() < 0.4:
            guarded = self.chance.choice(["push", "pull", "~push"])
            demand = self.writer([*self.fluents, "pull"]).condition(2)
            sections.append(f"action-preconditions {{ {guarded} => {demand}; }};")
        if roll() < 0.25:
            sections.append(f"termination {{ {write.condition(2)} ^ n ~= 1; }};")
        return sections

    def domain(self, reward):
        # The wishes repeat the policy, so that pyRDDLGym can say what it picks.
        wishes = dict(zip((f"wish-{action}" for action in ACTIONS), self.sections["policy"]))
        lines = [
            "domain random {",
            "types { tone : {@low, @mid, @high}; thing : object; };",
            "pvariables {",
            "K : { non-fluent, real, default = 1.0 }; NIL : { non-fluent, real, default = 0.0 };",
            "SIZE(thing) : { non-fluent, int, default = 0 };",
            *(f"{name} : {{ interm-fluent, real }};" for name in ("mix", "noise")),
            *(f"{name} : {{ interm-fluent, bool }};" for name in ("luck", *wishes)),
            *(f"{name} : {{ state-fluent, {DECLARATIONS[name]} }};" for name in self.fluents),
            *(f"{name} : {{ action-fluent, bool, default = false }};" for name in ACTIONS),
            "}; cpfs {",
            *self.sections["cpfs"],
            *(f"{name} = {wish};" for name, wish in wishes.items()),
            f"}};\nreward = {reward};",
            *self.sections["constraints"],
            "}",
        ]
        return "\n".join(lines)

    def write(self, folder):
        """The arguments for `compile`."""
        rules = "\n".join(f"{name} = {wish};" for name, wish in zip(ACTIONS, self.sections["policy"]))
        texts = {
            "source": self.domain(self.sections["rewards"][0]),
            "target": self.domain(self.sections["rewards"][1]),
            "instance": """
                non-fluents nf { domain = random; objects { thing : {a, b}; }; non-fluents { SIZE(b) = 2; }; }
                instance small {
                    domain = random; non-fluents = nf; max-nondef-actions = 1; horizon = 4; discount = 0.6;
                }
            """,
            "policy": f"policy p {{ pvariables {{}}; cpfs {{\n{rules}\n}}; }}",
        }
        return write_pair(folder, texts)

    def states(self, count):
        return [tuple(float(self.chance.choice(VALUES[name])) for name in self.fluents) for _ in range(count)]
