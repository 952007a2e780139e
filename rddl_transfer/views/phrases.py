"""Phrases and tables that the terminal and the HTML pages share."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Any

Rows = list[list[str]]

HIGHLIGHTS = re.compile(
    r"(?P<comment>//.*)"
    r"|(?P<value>[@?][\w-]*\w)"
    r"|(?<![\w-])(?P<keyword>if|then|else|switch|case|true|false|policy|pvariables|cpfs|[a-z]+(?=_\{|\[))(?![a-zA-Z0-9-])"
    r"|(?<![\w])(?<!\w-)(?P<number>\d+\.?\d*)"
)
MEANINGS = {
    "proven": "never above the policy's value in the target task, and so never above Q*",
    "sampled": "partly from rollouts: each value is above the policy's with a chance of at most 1%",
    "estimated": "no bound: the values may lie above Q*",
}
FORMS = {"tree": "a tree with {leaves} leaves, from {origin}", "network": "a network, copied from {origin}"}
# A source policy will do where it is within this share of the best return.
GOOD_ENOUGH = 0.01


def policy_summary(policy: dict[str, Any]) -> str:
    form = policy["form"]
    parts = [FORMS.get(form, "{origin}").format_map({"leaves": "some"} | policy)]
    if "fidelity" in policy:
        parts.append(f"fidelity {policy['fidelity']:.1%}")
    if policy.get("teacher_return") is not None and policy.get(f"{form}_return") is not None:
        copy, original = (
            with_interval(policy[f"{name}_return"], *(policy.get(f"{name}_interval") or ()))
            for name in (form, "teacher")
        )
        parts.append(f"return under the old reward {copy} ({form}) and {original} (original)")
    if policy["fallback"]:
        parts.append(f"fallback: {policy['fallback']}")
    return "; ".join(parts)


def with_interval(mean: float | None, low: float | None = None, high: float | None = None) -> str:
    if mean is None:
        return "not measured"
    if low is None or high is None or low == high:
        return f"{mean:.6g}"
    return f"{mean:.5g} [{low:.5g}, {high:.5g}]"


def bound_rows(manifest: dict[str, Any]) -> Rows:
    rows = [["Guarantee", f"{manifest['guarantee']} ({MEANINGS[manifest['guarantee']]})"]]
    if manifest["slack"] is not None:
        rows.append(["Slack", f"{manifest['slack']:.3g}"])
    return [*rows, ["Objective", manifest["objective"]], ["Discount", f"{manifest['discount']:.6g}"]]


def value_rows(manifest: dict[str, Any]) -> Rows:
    """What the policy is worth from the start state. Each row says which task it is for."""
    values, solved, is_episode = manifest["values"], manifest["solved"], manifest["objective"] == "episode"

    def of_episode(name: str, proven: str = "") -> str:
        value = values.get(name)
        if is_episode and values.get(proven) and not (value and value["exact"]):
            return f"{values[proven]['mean']:.6g} (proven)"
        if not value:
            return "not measured"
        if value["exact"]:
            return f"{value['mean']:.6g} (exact)"
        return with_interval(value["mean"], value["low"], value["high"])

    if not values:
        return []
    whose = "New policy" if solved else "Source policy"
    rows = [["Source policy's return in the target task", of_episode("before")]] if "before" in values else []
    for task in ("target",) if solved else ("source", "target"):
        rows.append([f"{whose}'s return in the {task} task", of_episode(f"{task}_task", f"{task}_bound")])
        if not is_episode and values.get(f"{task}_bound"):
            value = values[f"{task}_bound"]["mean"]
            rows.append([f"{whose}'s discounted value in the {task} task", f"{value:.6g} (proven)"])
    if solved:
        measure = "return" if is_episode else "discounted value"
        ceiling = f"{values['ceiling']['mean']:.6g} (proven)" if values.get("ceiling") else "not known"
        rows.append(
            [
                f"Ceiling on any policy's {measure} in the target task",
                ceiling,
            ]
        )
    return rows


def sweep_rows(rows: Sequence[dict[str, Any]]) -> Rows:
    names = _varied(rows)
    table = [[*names, "source policy", "solved", "upper bound", "artifact"]]
    for row in rows:
        source, solved = (
            with_interval(row[column], row[f"{column}_low"], row[f"{column}_high"])
            for column in ("source_return", "solved_return")
        )
        table.append(
            [*(row[name] for name in names), source, solved, f"{row['upper_bound']:.6g}", row["artifact"]]
        )
    return table


def source_ranges(rows: Sequence[dict[str, Any]]) -> str:
    """Where the source policy is within 1% of the best that was found, as runs of the last varied value."""
    *others, last = _varied(rows)

    def will_do(row: dict[str, Any]) -> bool:
        source, best = row["source_return"], row["solved_return"]
        return None not in (source, best) and best - source <= GOOD_ENOUGH * abs(best)

    ranges = []
    for fixed, group in itertools.groupby(rows, key=lambda row: [f"{name} = {row[name]}" for name in others]):
        for is_good, run in itertools.groupby(_in_numeric_order(list(group), last), key=will_do):
            values = [row[last] for row in run]
            span = f"= {values[0]}" if len(values) == 1 else f"from {values[0]} to {values[-1]}"
            if is_good:
                ranges.append(", ".join([*fixed, f"{last} {span}"]))
    where = f"for {'; and for '.join(ranges)}" if ranges else "in no row"
    return f"The source policy is within {GOOD_ENOUGH:.0%} of the best {where}."


def _varied(rows: Sequence[dict[str, Any]]) -> list[str]:
    return list(itertools.takewhile(lambda name: name != "source_return", rows[0]))


def _in_numeric_order(rows: list[dict[str, Any]], name: str) -> list[dict[str, Any]]:
    try:
        return sorted(rows, key=lambda row: float(row[name]))
    except ValueError:
        return rows


def term_line(term: dict[str, Any]) -> str:
    how = (
        f"because {term['reason']}"
        if term["reason"]
        else f"{term['cells']:,} cells, {term['backups']} backups"
        if term["backups"]
        else f"{term['cells']:,} cells"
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
        if result[key] is None:
            return ""
        low, high = result[f"{key}_interval"]
        return f"{result[key]:.4g}" if low == high else f"{result[key]:.4g} [{low:.4g}, {high:.4g}]"

    columns = {
        "method": lambda r: r["method"] + ("" if r["finished"] else " (unfinished)"),
        "seeds": lambda r: str(r["seeds"]),
        "starting return": lambda r: f"{r['starting_return']:.4g}",
        "area under curve": lambda r: interval(r, "area_under_curve"),
        "episodes to 95%": lambda r: (
            "not reached" if r["episodes_to_95"] is None else str(r["episodes_to_95"])
        ),
        "final return": lambda r: interval(r, "final_return"),
    }
    if any(result["kept_return"] is not None for result in results):
        columns["kept return"] = lambda r: interval(r, "kept_return")
    columns["training steps"] = lambda r: f"{r['training_steps']:,}"
    columns["wall time"] = lambda r: f"{r['wall_seconds']:.1f} s"
    if any(result["rollout_steps"] for result in results):
        columns["rollout steps"] = lambda r: f"{r['rollout_steps']:,} in {r['rollout_seconds']:.1f} s"
    if any(result["model_steps"] for result in results):
        columns["model steps"] = lambda r: f"{r['model_steps']:,} in {r['model_seconds']:.1f} s"
    rows = [list(columns), *([show(result) for show in columns.values()] for result in results)]
    for name in ("source", "greedy"):
        if shown := interval(results[0], f"{name}_return"):
            cells = {"method": f"{name} policy", "final return": shown}
            rows.append([cells.get(column, "") for column in columns])
    return rows
