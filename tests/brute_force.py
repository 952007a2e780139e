"""Exact values by enumerating the reachable states. It shares no code with the compiler."""

from functools import cache

import numpy as np
from scipy.sparse import csr_array


class Solved:
    """`outcomes(state, action)` lists (chance, reward, next state or None), or is None if illegal."""

    def __init__(self, starts, action_count, outcomes, discount):
        self.discount, self.action_count = discount, action_count
        self.states = list(dict.fromkeys(starts))
        self.index = {state: number for number, state in enumerate(self.states)}
        rewards, rows, columns, chances = [], [], [], []
        for state in self.states:
            for action in range(action_count):
                listed = outcomes(state, action)
                for chance, _, following in listed or ():
                    if following is not None:
                        if following not in self.index:
                            self.index[following] = len(self.states)
                            self.states.append(following)
                        rows.append(len(rewards))
                        columns.append(self.index[following])
                        chances.append(chance)
                rewards.append(
                    -np.inf if listed is None else sum(chance * reward for chance, reward, _ in listed)
                )
        self.rewards = np.reshape(rewards, (-1, action_count))
        self.legal = np.isfinite(self.rewards)
        self.moves = csr_array((chances, (rows, columns)), (len(rewards), len(self.states)))
        self.array = np.array(self.states, float)

    def backup(self, values):
        values = np.where(self.legal.any(axis=1), values, 0.0)
        return self.rewards + self.discount * (self.moves @ values).reshape(self.rewards.shape)

    def iterate(self, value_of, steps=None):
        q = self.backup(np.zeros(len(self.states)))
        for _ in range((steps or int(np.log(1e-14) / np.log(self.discount))) - 1):
            q = self.backup(value_of(q))
        return q

    def q_policy(self, actions, steps=None):
        """An illegal choice falls back to the first legal action."""
        every = np.arange(len(self.states))
        actions = np.where(self.legal[every, actions], actions, self.legal.argmax(axis=1))
        return self.iterate(lambda q: q[every, actions], steps)

    def q_optimal(self):
        return self.iterate(lambda q: q.max(axis=1))

    def episode_returns(self, horizon):
        """The optimal and the uniformly random policy's expected return from the first state."""
        best = self.q_optimal().argmax(axis=1)
        random = self.iterate(lambda q: q.mean(axis=1, where=self.legal), horizon)
        return self.q_policy(best, horizon)[0, best[0]], random[0].mean(where=self.legal[0])


def episode_q(outcomes, action_count, discount, choose=None):
    """`q(state, steps_left)`: each action's value, under `choose(state, steps_left)` or at best."""
    outcomes = cache(outcomes)

    @cache
    def value(state, steps):
        if state is None or not steps:
            return 0.0
        legal = [action for action in range(action_count) if outcomes(state, action) is not None]
        if choose and legal:
            legal = [choose(state, steps)]
        return max((backup(state, action, steps) for action in legal), default=0.0)

    def backup(state, action, steps):
        listed = outcomes(state, action)
        if listed is None:
            return -np.inf
        return sum(chance * (reward + discount * value(after, steps - 1)) for chance, reward, after in listed)

    return lambda state, steps: [backup(state, action, steps) for action in range(action_count)]
