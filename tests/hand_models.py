"""The three bundled domains and their policy.rddl rules, written again in plain Python."""

import itertools

from brute_force import Solved


class Reservoir:
    start = (45.0, 45.0)
    defaults = {
        f"{name}({dam})": value
        for dam in ("t1", "t2")
        for name, value in (("LOW", 45.0), ("HIGH", 55.0), ("LOW-PENALTY", 1.0), ("HIGH-PENALTY", 1.0))
    }
    positive = {"LOW-PENALTY(t1)": 0.5}
    negative = {"LOW(t1)": 65.0, "HIGH(t1)": 80.0, "LOW(t2)": 20.0, "HIGH(t2)": 40.0}

    @staticmethod
    def outcomes(state, action, n):
        up, down = (5.0 * (f"release___{dam}" in action) for dam in ("t1", "t2"))
        reward = -sum(
            n[f"LOW-PENALTY({dam})"] * (water < n[f"LOW({dam})"])
            + n[f"HIGH-PENALTY({dam})"] * (water > n[f"HIGH({dam})"])
            for dam, water in zip(("t1", "t2"), state)
        )
        return [
            (
                0.25,
                reward,
                (min(100.0, max(0.0, state[0] + a - up)), min(100.0, max(0.0, state[1] + b - down + up))),
            )
            for a, b in itertools.product((0.0, 8.0), repeat=2)
        ]

    @staticmethod
    def policy(state):
        return {f"release___{dam}": True for dam, water in zip(("t1", "t2"), state) if water > 55}


class PowerGen:
    start = (2, 2, 2, False)
    defaults = {"COST(p1)": 0.2, "COST(p2)": 0.3, "COST(p3)": 0.4, "PRICE": 1.0, "FINE": 5.0}
    positive = {"COST(p2)": 0.45}
    negative = {"COST(p1)": 2.2, "COST(p2)": 1.9, "COST(p3)": 1.6}
    plants = ("p1", "p2", "p3")

    @classmethod
    def outcomes(cls, state, action, n):
        *outputs, peak = state
        demand, supply = 10 if peak else 6, sum(outputs)
        cost = sum(n[f"COST({plant})"] * output for plant, output in zip(cls.plants, outputs))
        reward = n["PRICE"] * min(supply, demand) - n["FINE"] * (supply < demand) - cost
        moved = [
            min(6, o + 1) if f"ramp-up___{p}" in action else max(0, o - 1)
            for p, o in zip(cls.plants, outputs)
        ]
        chance = 0.7 if peak else 0.2
        return [(chance, reward, (*moved, True)), (1 - chance, reward, (*moved, False))]

    @classmethod
    def policy(cls, state):
        return {
            f"ramp-up___{plant}": True for plant in cls.plants if sum(state[:3]) <= (12 if state[3] else 9)
        }


class PickAndPlace:
    start = (1.0, 1.0, False)
    defaults = {
        f"{name}({goal})": value
        for goal, values in (("near", (5.0, 7.0, 0.0, 2.0, 1.0)), ("far", (0.0, 2.0, 6.0, 7.0, 1.0)))
        for name, value in zip(("LEFT", "RIGHT", "BOTTOM", "TOP", "PAY"), values)
    }
    positive = {"PAY(far)": 1.5}
    negative = {"PAY(near)": -1.0}

    @staticmethod
    def outcomes(state, action, n):
        x, y, holds = state
        reward = sum(
            n[f"PAY({g})"]
            for g in ("near", "far")
            if holds and n[f"LEFT({g})"] <= x <= n[f"RIGHT({g})"] and n[f"BOTTOM({g})"] <= y <= n[f"TOP({g})"]
        )
        holds = holds or ("pick-up" in action and abs(x - 3) <= 1 and abs(y - 3) <= 1)
        x = min(7.0, max(0.0, x + (("east" in action) - ("west" in action))))
        y = min(7.0, max(0.0, y + (("north" in action) - ("south" in action))))
        return [(1.0, reward, (x, y, holds))]

    @staticmethod
    def policy(state):
        x, y, holds = state
        if holds:
            move = "east" if x < 5 else "south" if y > 2 else None
        else:
            move = (
                "east"
                if x < 2
                else "west"
                if x > 4
                else "north"
                if y < 2
                else "south"
                if y > 4
                else "pick-up"
            )
        return {move: True} if move else {}


MODELS = {"reservoir": Reservoir, "powergen": PowerGen, "pick_and_place": PickAndPlace}


def solve(domain, changes, actions, more_starts=()):
    model = MODELS[domain]
    numbers = model.defaults | changes
    return Solved(
        [model.start, *more_starts], len(actions), lambda s, a: model.outcomes(s, actions[a], numbers), 0.9
    )
