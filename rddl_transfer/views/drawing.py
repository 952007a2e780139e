"""Directed graphs as inline SVG, laid out in layers. No Graphviz is needed."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from html import escape
from typing import NamedTuple

CHARACTER, PADDING, HEIGHT, GAP, LAYER = 7.3, 18, 26, 14, 66
LONGEST_LABEL = 34
SWEEPS = 4
# A picture that would have to shrink further than this scrolls instead.
LEAST_SCALE = 0.7


class Box(NamedTuple):
    label: str
    layer: int
    style: str


class Arrow(NamedTuple):
    start: Hashable
    end: Hashable
    style: str = ""


def draw(boxes: dict[Hashable, Box], arrows: Sequence[Arrow], title: str, *, sideways: bool = False) -> str:
    """Arrows run from lower layers to higher ones: downwards, or with `sideways` to the right."""
    shown = {key: _shortened(box.label) for key, box in boxes.items()}
    widths = {key: CHARACTER * len(label) + PADDING for key, label in shown.items()}
    layers = [
        [key for key, box in boxes.items() if box.layer == n]
        for n in range(1 + max(box.layer for box in boxes.values()))
    ]
    # An arrow that skips layers gets a place of its own in each, so that it never runs behind a box.
    routes = []
    for start, end, _ in arrows:
        stops = [(start, end, depth) for depth in range(boxes[start].layer + 1, boxes[end].layer)]
        for stop in stops:
            layers[stop[2]].append(stop)
            widths[stop] = 0.0
        routes.append([start, *stops, end])
    if sideways:
        column = max(widths.values())
        widths = dict.fromkeys(widths, column)
        centres = {
            key: (depth * (column + 4 * LAYER), (row + 0.5) * (HEIGHT + GAP / 2))
            for depth, layer in enumerate(layers)
            for row, key in enumerate(layer)
        }
    else:
        centres = _untangled(layers, [link for route in routes for link in itertools.pairwise(route)], widths)
    curves = [_curve([centres[key] for key in route], widths[route[0]] * sideways) for route in routes]
    parts = [f'<path class="{arrow.style}" d="{curve}"/>' for arrow, curve in zip(arrows, curves)]
    for key, box in boxes.items():
        x, y = centres[key]
        parts.append(
            f'<g class="{box.style}"><title>{escape(box.label)}</title>'
            f'<rect x="{x - widths[key] / 2:.0f}" y="{y - HEIGHT / 2:.0f}" '
            f'width="{widths[key]:.0f}" height="{HEIGHT}"/>'
            f'<text x="{x:.0f}" y="{y + 4:.0f}">{escape(shown[key])}</text></g>'
        )
    left = min(x - widths[key] / 2 for key, (x, _) in centres.items()) - 4
    width = max(x + widths[key] / 2 for key, (x, _) in centres.items()) - left + 4
    height = max(y for _, y in centres.values()) + HEIGHT / 2 + 4
    size = f'viewBox="{left:.0f} 0 {width:.0f} {height:.0f}" width="{width:.0f}"'
    size += f' style="min-width:{LEAST_SCALE * width:.0f}px"'
    return f'<svg class="graph" role="img" aria-label="{escape(title)}" {size}>{"".join(parts)}</svg>'


def _shortened(label: str) -> str:
    return label if len(label) <= LONGEST_LABEL else label[: LONGEST_LABEL - 1] + "…"


def _curve(points: list[tuple[float, float]], sideways_width: float) -> str:
    if sideways_width:
        (x, y), (u, v) = points
        x, u = x + sideways_width / 2, u - sideways_width / 2
        return f"M{x:.0f} {y:.0f}C{(x + u) / 2:.0f} {y:.0f} {(x + u) / 2:.0f} {v:.0f} {u:.0f} {v:.0f}"
    pieces: list[str] = []
    for (x, y), (u, v) in itertools.pairwise(points):
        y, v = y + HEIGHT / 2, v - HEIGHT / 2
        bends = f"{x:.0f} {(y + v) / 2:.0f} {u:.0f} {(y + v) / 2:.0f}"
        pieces.append(f"{'L' if pieces else 'M'}{x:.0f} {y:.0f}C{bends} {u:.0f} {v:.0f}")
    return "".join(pieces)


def _untangled(
    layers: list[list[Hashable]], links: Sequence[tuple[Hashable, Hashable]], widths: dict[Hashable, float]
) -> dict[Hashable, tuple[float, float]]:
    """Each box moves towards the mean of its neighbours, and boxes of a layer are then pushed apart."""
    neighbours: dict[Hashable, list[Hashable]] = {key: [] for key in widths}
    for start, end in links:
        neighbours[start].append(end)
        neighbours[end].append(start)
    x = dict.fromkeys(widths, 0.0)
    for layer in itertools.chain.from_iterable([layers] * SWEEPS):
        wanted = {
            key: sum(x[other] for other in neighbours[key]) / max(1, len(neighbours[key])) for key in layer
        }
        edge = -float("inf")
        for key in sorted(layer, key=wanted.__getitem__):
            x[key] = max(wanted[key], edge + GAP + widths[key] / 2)
            edge = x[key] + widths[key] / 2
        drift = sum(x[key] - wanted[key] for key in layer) / len(layer)
        x |= {key: x[key] - drift for key in layer}
    return {
        key: (x[key], HEIGHT / 2 + 4 + depth * LAYER) for depth, layer in enumerate(layers) for key in layer
    }
