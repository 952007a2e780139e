"""Phrases and tables that the terminal and the HTML pages share."""

from __future__ import annotations

import re
from typing import Any

Rows = list[list[str]]

HIGHLIGHTS = re.compile(
    r"(?P<comment>//.*)"
    r"|(?P<value>[@?][\w-]*\w)"
    r"|(?<![\w-])(?P<keyword>if|then|else|switch|case|true|false|policy|pvariables|cpfs|[a-z]+(?=_\{|\[))(?![a-zA-Z0-9-])"
    r"|(?<![\w])(?<!\w-)(?P<number>\d+\.?\d*)"
)
MEANINGS = {
    "proven": "never above the source policy's value in the target task, and so never above Q*",
    "sampled": "partly an approximate 99% lower confidence limit from rollouts, with no proof",
    "estimated": "Q_s is the source network's own estimate, so the result may lie above Q*",
}
ORIGINS = {
    "rddl": "RDDL rules",
    "xadd": "XADD files",
    "trained": "a DQN trained for {episodes} episodes",
    "run": "{method}, seed {seed}, of a run",
    "sb3": "a Stable-Baselines3 DQN",
    "callable": "a Python callable",
}


def policy_summary(policy: dict[str, Any]) -> str:
    text = ORIGINS[policy["kind"]].format_map(policy)
    if "leaves" in policy:
        text = (
            f"a tree with {policy['leaves']} leaves, from {text}; fidelity {policy['fidelity']:.1%}, "
            f"source return {policy['tree_return']:.4g} (tree) and {policy['teacher_return']:.4g} (original)"
        )
    return f"{text}; fallback: {policy['fallback']}" if policy["fallback"] else text


def bound_rows(manifest: dict[str, Any]) -> Rows:
    rows = [["Guarantee", f"{manifest['guarantee']} ({MEANINGS.get(manifest['guarantee'], 'unknown')})"]]
    if manifest["slack"] is not None:
        rows.append(["Slack", f"{manifest['slack']:.3g}"])
    return [*rows, ["Discount", f"{manifest['discount']:.6g}"]]


def term_line(term: dict[str, Any]) -> str:
    how = (
        f"because {term['reason']}"
        if term["reason"]
        else f"{term['cells']:,} cells, {term['backups']} backups"
    )
    return f"{term['part']}, {term['guarantee']} ({how}): {term['reward']}"


def stage_rows(stages: list[dict[str, Any]]) -> Rows:
    rows = [["stage", "seconds", "size"]]
    for stage in stages:
        sizes = {name: value for name, value in stage.items() if name not in ("name", "seconds") and value}
        shown = (
            "from the cache" if name == "cached" else f"{name}: {value:,}" for name, value in sizes.items()
        )
        rows.append([stage["name"], f"{stage['seconds']:.3f}", ", ".join(shown)])
    return rows


def report_rows(results: list[dict[str, Any]]) -> Rows:
    def interval(result: dict[str, Any], key: str) -> str:
        low, high = result[f"{key}_interval"]
        return f"{result[key]:.4g}" + f" [{low:.4g}, {high:.4g}]" * (result["seeds"] > 1)

    columns = {
        "method": lambda r: r["method"] + ("" if r["finished"] else " (unfinished)"),
        "seeds": lambda r: str(r["seeds"]),
        "starting return": lambda r: f"{r['starting_return']:.4g}",
        "area under curve": lambda r: interval(r, "area_under_curve"),
        "episodes to 95%": lambda r: (
            "not reached" if r["episodes_to_95"] is None else str(r["episodes_to_95"])
        ),
        "final return": lambda r: interval(r, "final_return"),
        "training steps": lambda r: f"{r['training_steps']:,}",
        "wall time": lambda r: f"{r['wall_seconds']:.1f} s",
    }
    if any(result["rollout_steps"] for result in results):
        columns["rollout steps"] = lambda r: f"{r['rollout_steps']:,} in {r['rollout_seconds']:.1f} s"
    return [list(columns), *([show(result) for show in columns.values()] for result in results)]
