"""Small random RDDL pairs that mix the features that the symbolic engine supports."""

import random

from helpers import write_pair


class RandomPair:
    def __init__(self, seed, inexact=False):
        """With `inexact`, reals move by tenths or contract, so that floats round."""
        self.random = random.Random(seed)
        pick = self.random.choice
        self.steps = ["0.1", "0.2", "0.3"] if inexact else ["1.0", "0.5", "2.0"]
        self.top = "1.0" if inexact else "4.0"
        self.marks = ["0.3", "0.5", "0.6", "0.7"] if inexact else ["1.0", "1.5", "2.0", "3.0"]
        self.reals = pick([["x"], ["x"], ["x", "y"]] if inexact else [[], ["x"], ["x", "y"], ["x", "y"]])
        self.finite = self.random.sample(["flag", "count", "mode"], pick([0, 1]) if inexact else pick([1, 2]))
        self.inexact = inexact
        self.wishes = {"push": self.condition(1), "pull": self.condition(1)}
        self.dynamics = self._dynamics()
        shared, old, new = (self.term() for _ in range(3))
        self.rewards = [f"{shared} + K * {old}", f"{shared} + K * {old} + {new}"]

    def condition(self, depth=0, prime=""):
        pick = self.random.choice
        if depth and self.random.random() < 0.5:
            left, right = self.condition(depth - 1, prime), self.condition(depth - 1, prime)
            return f"({left} {pick(['^', '|', '=>', '<=>'])} {pick(['', '~'])}{right})"
        op, mark = pick(["<", "<=", ">", ">=", ">", "<=", "==", "~="]), pick(self.marks)
        name = pick(self.reals + self.finite)
        if name in self.reals:
            options = [name + prime] * 4 + [
                f"abs[{name}{prime} - {pick(self.marks)}]",
                f"2 * {name}{prime} - {mark}",
            ]
            options += [f"x{prime} + {pick(['y', 'y', '2 * y'])}{prime}", f"x{prime} - y{prime}"] * (
                len(self.reals) - 1
            )
            return f"({pick(options)} {op} {mark})"
        return {
            "flag": f"flag{prime}",
            "count": f"(count{prime} {op} {pick([1, 2])})",
            "mode": f"(mode{prime} == {pick(['@low', '@mid', '@high'])})",
        }[name]

    def coin(self):
        chance = self.random.choice(["0.25", "0.5", "0.7", f"if ({self.condition()}) then 0.9 else 0.2"])
        return self.random.choice([f"Bernoulli({chance})", "luck"])

    def term(self):
        pick = self.random.choice
        options = [
            self.condition(1),
            self.condition(1),
            self.condition(0, "'"),
            "push",
            f"(pull ^ {self.condition()})",
        ]
        options += [f"({self.coin()} * {self.condition()})"]
        for name in self.reals:
            options += [
                name,
                f"min[{name}', {pick(self.marks)}]",
                f"(if ({self.condition()}) then {name} else -1)",
            ]
        options += ["count"] * ("count" in self.finite)
        return f"{pick(['1.0', '-2.0', '0.3', '-0.7'])} * {pick(options)}"

    def _dynamics(self):
        pick, cpfs, invariants = self.random.choice, {}, []
        for name in self.reals:
            moved = f"{name} + {pick(self.steps)} * {pick(['push', self.coin()])} - {pick(self.steps)} * pull"
            clamped = f"min[{self.top}, max[0.0, {moved}]]"
            options = [
                clamped,
                clamped,
                moved,
                f"if ({self.condition()}) then {pick(self.marks)} else {clamped}",
            ]
            options += [
                f"if (push) then {self.top} - {name} else {clamped}",
                f"if (pull) then {self.reals[0]} else {clamped}",
            ]
            options += [f"0.5 * {name} + 0.5 * push"] * self.inexact
            cpfs[name] = pick(options)
            invariants.append(f"{name} >= 0.0 ^ {name} <= {self.top}")
        if "flag" in self.finite:
            cpfs["flag"] = pick(
                [self.coin(), f"KronDelta(push | {self.condition()})", f"flag ^ {self.coin()} | pull"]
            )
        if "count" in self.finite:
            cpfs["count"] = pick(
                [
                    f"min[3, max[0, count + {self.coin()} - pull]]",
                    "count + push - luck",
                    "mod[count + push, 4]",
                ]
            )
            invariants.append("count >= 0 ^ count <= 3")
        if "mode" in self.finite:
            drawn = "Discrete(level-t, @low : 0.2 + 0.3 * push, @mid : 0.5 - 0.3 * push, @high : 0.3)"
            cpfs["mode"] = pick(
                [drawn, f"switch (mode) {{ case @low : @mid, default : if (pull) then @low else {drawn} }}"]
            )
        sections = [f"state-invariants {{ {' '.join(text + ';' for text in invariants)} }};"]
        if self.random.random() < 0.4:
            guarded = pick(["push", "pull", "~push", "true"])
            sections.append(f"action-preconditions {{ {guarded} => {self.condition()}; }};")
        if self.random.random() < 0.3:
            sections.append(f"termination {{ {self.condition()} ^ {self.condition()}; }};")
        return cpfs, sections

    def domain(self, reward):
        cpfs, sections = self.dynamics
        kinds = {
            "flag": "bool, default = false",
            "count": "int, default = 1",
            "mode": "level-t, default = @low",
        }
        real = f"real, default = {self.marks[0]}"
        # The wishes repeat the policy, so that pyRDDLGym can say what it picks.
        return f"""
            domain random {{
                types {{ level-t : {{@low, @mid, @high}}; }};
                pvariables {{
                    K : {{ non-fluent, real, default = 1.0 }};
                    luck : {{ interm-fluent, bool }};
                    {" ".join(f"{name} : {{ state-fluent, {kinds.get(name, real)} }};" for name in cpfs)}
                    {" ".join(f"{a} : {{ action-fluent, bool, default = false }};" for a in self.wishes)}
                    {" ".join(f"wish-{name} : {{ interm-fluent, bool }};" for name in self.wishes)}
                }};
                cpfs {{
                    luck = Bernoulli(0.4);
                    {" ".join(f"{name}' = {body};" for name, body in cpfs.items())}
                    {" ".join(f"wish-{name} = {body};" for name, body in self.wishes.items())}
                }};
                reward = {reward};
                {" ".join(sections)}
            }}
        """

    def write(self, folder):
        """The arguments for `compile`."""
        rules = " ".join(f"{name} = {wish};" for name, wish in self.wishes.items())
        most = self.random.choice(["1", "2", "pos-inf"])
        texts = {
            "source": self.domain(self.rewards[0]),
            "target": self.domain(self.rewards[1]),
            "instance": f"""
                non-fluents nf {{ domain = random; }}
                instance small {{
                    domain = random; non-fluents = nf; max-nondef-actions = {most};
                    horizon = 10; discount = 0.7;
                }}
            """,
            "policy": f"policy p {{ pvariables {{}}; cpfs {{ {rules} }}; }}",
        }
        return write_pair(folder, texts)

    def states(self, count):
        """On thresholds, just off them, and anywhere."""
        pick, top = self.random.choice, float(self.top)

        def real():
            mark = float(pick([*self.marks, "0.0", self.top]))
            return pick(
                [
                    mark,
                    mark,
                    mark + pick([-1e-7, 1e-7]),
                    self.random.uniform(0, top),
                    round(self.random.uniform(0, top), 1),
                ]
            )

        sizes = {"flag": 2, "count": 4, "mode": 3}
        return [
            tuple(float(self.random.randrange(sizes[n])) if n in sizes else real() for n in self.dynamics[0])
            for _ in range(count)
        ]
