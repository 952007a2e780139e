"""The bound, and what two policies do, over a slice of the states."""

from __future__ import annotations

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rddl_transfer.audit.claims import NOTHING_KNOWN, gets_floor
from rddl_transfer.simulation.actors import step_cost
from rddl_transfer.simulation.episodes import Actor
from rddl_transfer.simulation.protocols import Bound
from rddl_transfer.store.artifact import SURVEY, StoredArtifact
from rddl_transfer.views.differences import action_text, action_values, fluent_text
from rddl_transfer.views.figures import PALETTE, panels, plain
from rddl_transfer.views.slices import POINTS, Slice, draw

# The rollout steps that the plot of a sampled bound may take, and its fewest states.
ROLLOUT_STEPS, FEWEST_STATES = 12_000_000, 4
# The values of a proven bound that a plot may read.
MOST_VALUES = 400_000
LONGEST_LABEL = 48


class StateGrid:
    """The states of a slice that are valid, and that the bound knows."""

    def __init__(self, view: Slice, artifact: StoredArtifact, most_states: float = math.inf) -> None:
        bound = artifact.bound
        self.axes = view.thinned(max(2, int(min(POINTS, most_states ** (1 / len(view.axes))))))
        states, is_valid = view.states_at(self.axes)
        if gets_floor(bound, states[is_valid]).sum() > is_valid.sum() / 2:
            # A table of the reachable states knows only the values that occur.
            self.axes = view.snapped(artifact.arrays(SURVEY)["states"])
            states, is_valid = view.states_at(self.axes)
        self._is_shown = is_valid & bound.ACTION_SPACE.can_act(states) & ~gets_floor(bound, states)
        self.states = states[self._is_shown]

    def spread(self, values: np.ndarray) -> np.ndarray:
        """A value for each of `states`, as an array over the axes with NaN elsewhere."""
        grid = np.full(len(self._is_shown), np.nan)
        grid[self._is_shown] = np.where(np.isfinite(values) & (values > NOTHING_KNOWN), values, np.nan)
        return grid.reshape([len(axis.values) for axis in self.axes])


def bound_figure(view: Slice, artifact: StoredArtifact) -> tuple[Figure, bool]:
    """The figure, and whether it shows what the bound's greedy action gains."""
    bound = artifact.bound
    cost = bound.MOST_ROLLOUT_STEPS * step_cost(artifact)
    affordable = ROLLOUT_STEPS / cost if cost else MOST_VALUES
    shows_gain = bound.ACTIONS is not None and FEWEST_STATES * len(bound.ACTIONS) <= affordable
    shows_gain = shows_gain and not artifact.manifest["solved"]
    grid = StateGrid(view, artifact, affordable / len(bound.ACTIONS) if shows_gain else affordable)
    figure, axes = panels(2 if shows_gain else 1, size=(5.4, 3.9))
    own = bound.source_action(grid.states)
    if not shows_gain:
        values = grid.spread(bound.lower_bound(grid.states, own))
        draw(figure, axes[0], grid.axes, values, "Bound of the policy's action", "viridis", Normalize())
        return figure, False
    values = bound.lower_bound(grid.states)
    best = values.max(axis=1)
    gain = grid.spread(best - values[np.arange(len(values)), own])
    gain[gain <= (bound.SLACK if math.isfinite(bound.SLACK) else 0)] = np.nan
    draw(figure, axes[0], grid.axes, grid.spread(best), "Bound of the best action", "viridis", Normalize())
    leaves = np.isfinite(gain).any()
    title = "Gain where it leaves the source policy" if leaves else "It never leaves the source policy here"
    draw(figure, axes[1], grid.axes, gain, title, "plasma_r", Normalize(0, np.nanmax([1e-9, *gain.flat])))
    return figure, True


def policies_figure(view: Slice, artifact: StoredArtifact, old: Actor, new: Actor) -> Figure:
    """What each does in the first step of an episode, and where that differs."""
    bound, grid = artifact.bound, StateGrid(view, artifact)
    steps_left = np.full(len(grid.states), artifact.simulator.HORIZON)
    actions = [actor(grid.states, steps_left) for actor in (old, new)]
    figure, axes = panels(3, size=(4.0, 3.7))
    (_draw_values if bound.ACTIONS is None else _draw_choices)(figure, axes, grid, bound, actions)
    return figure


def _draw_choices(
    figure: Figure, axes: list[Axes], grid: StateGrid, bound: Bound, actions: list[np.ndarray]
) -> None:
    taken, counts = np.unique(actions, return_counts=True)
    named = np.sort(taken[np.argsort(-counts, kind="stable")[: len(PALETTE) - 1]])
    colour_of = np.full(len(bound.ACTIONS), len(named), float)
    colour_of[named] = np.arange(len(named))
    labels = [action_text(bound, action) for action in named]
    if len(named) < len(taken):
        labels.append("another action")
    before, after = actions
    changes = (
        "New policy, only where they differ" if (before != after).any() else "They agree all over this slice"
    )
    shown = {
        "Source policy": colour_of[before],
        "New policy": colour_of[after],
        changes: np.where(before != after, colour_of[after], np.nan),
    }
    colours, norm = ListedColormap(PALETTE), Normalize(-0.5, len(PALETTE) - 0.5)
    for panel, (title, values) in zip(axes, shown.items()):
        draw(figure, panel, grid.axes, grid.spread(values), title, colours, norm, has_scale=False)
    handles = [
        Patch(color=colour, label=plain(label[:LONGEST_LABEL])) for colour, label in zip(PALETTE, labels)
    ]
    if handles:
        figure.legend(handles=handles, loc="outside lower center", ncols=5, frameon=False)


def _draw_values(
    figure: Figure, axes: list[Axes], grid: StateGrid, bound: Bound, actions: list[np.ndarray]
) -> None:
    """The action fluent in which they differ most."""
    before, after = (action_values(bound, taken) for taken in actions)
    column = int(np.abs(after - before).sum(axis=0).argmax())
    before, after, name = before[:, column], after[:, column], fluent_text(bound.ACTION_FLUENTS[column])
    shared, largest = Normalize(), np.abs(after - before).max(initial=1e-9)
    shared.autoscale(np.append(before, after))
    for panel, whose, values in zip(axes, ("Source", "New"), (before, after)):
        draw(figure, panel, grid.axes, grid.spread(values), f"{whose} policy's {name}", "viridis", shared)
    change = grid.spread(after - before)
    draw(figure, axes[2], grid.axes, change, "New less source", "RdBu", Normalize(-largest, largest))
