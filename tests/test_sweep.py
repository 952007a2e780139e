"""`sweep` solves every row, in the order typed, and survives a kill."""

import csv
import itertools

import numpy as np
import pytest

import rddl_transfer
from hand_models import MODELS, solve
from helpers import bundled, bundled_policy, real, run, snapshot, write_policy, write_task
from rddl_transfer import InputError
from rddl_transfer.sweeps.grid import Grid

TASK, POLICY = bundled("powergen")[:2], bundled_policy("powergen")
VARY = {"COST(p2)": [0.3, -1.0, 2.0], "FINE": [5, 0]}


def table(folder):
    with (folder / "sweep.csv").open() as file:
        return list(csv.DictReader(file))


def true_returns(domain, changes, actions):
    truth = solve(domain, changes, actions)
    rule = np.array([actions.index(MODELS[domain].policy(state)) for state in truth.states])
    return truth.q_policy(rule, 20)[0, rule[0]], truth.iterate(lambda q: q.max(axis=1), 20)[0].max()


def test_every_row_is_exact(tmp_path, compiled):
    options = ["--vary", "COST(p2)=0.3, -1.0,2.0", "--vary", "FINE=5,0", "--jobs", 2]
    shown = run("sweep", *TASK, *options, "--policy", POLICY, "-o", tmp_path / "out", check=True).stdout
    rows, actions = table(tmp_path / "out"), compiled("powergen").bound.ACTIONS
    assert [(float(row["COST(p2)"]), int(row["FINE"])) for row in rows] == list(
        itertools.product(*VARY.values())
    )
    for row in rows:
        source, best = true_returns("powergen", {name: float(row[name]) for name in VARY}, actions)
        found = [float(row[column]) for column in ("source_return", "solved_return", "upper_bound")]
        assert found == pytest.approx([source, best, best], rel=1e-4) and not row["solved_return_low"]
    agent = rddl_transfer.load_agent(tmp_path / "out" / rows[4]["artifact"])
    seen = {"output___p1": 4, "output___p2": 4, "output___p3": 4, "peak": True}
    assert "ramp-up___p2" not in agent.sample_action(seen)
    assert "within 1% of the best" in shown and "output(@p2)" in (tmp_path / "out/sweep.html").read_text()


def test_a_threshold_and_the_range_in_which_the_source_will_do(tmp_path, compiled):
    task, policy = bundled("pick_and_place")[:2], bundled_policy("pick_and_place")
    rows = rddl_transfer.sweep(*task, vary="LEFT(near)=6,5,2", policy=policy, output=tmp_path / "out")
    for row in rows:
        changes = {"LEFT(near)": float(row["LEFT(near)"])}
        expected = true_returns("pick_and_place", changes, compiled("pick_and_place").bound.ACTIONS)
        assert (row["source_return"], row["solved_return"]) == pytest.approx(expected)
    assert "within 1% of the best for LEFT(near) from 2 to 5." in (tmp_path / "out/sweep.html").read_text()


def test_a_rerun_goes_on_and_another_sweep_is_left_alone(tmp_path):
    def stop_after_two(share):
        if share > 0.3:
            raise KeyboardInterrupt

    options = {"vary": VARY, "policy": POLICY, "output": tmp_path / "out"}
    with pytest.raises(KeyboardInterrupt):
        rddl_transfer.sweep(*TASK, **options, on_progress=stop_after_two)
    finished = snapshot(tmp_path / "out/rows")
    assert len(table(tmp_path / "out")) == 2
    with pytest.raises(InputError, match="another --vary"):
        rddl_transfer.sweep(*TASK, **options | {"vary": "FINE=1"})
    assert len(rddl_transfer.sweep(*TASK, **options)) == 6
    assert finished.items() <= snapshot(tmp_path / "out/rows").items()


def test_rows_that_are_learned_and_a_rule_that_keeps_the_sources_weights(tmp_path):
    """Going pays 1 - K in each step. The rule goes because K is 0.5 in the source."""
    cpfs, reward = "x' = max[-1.0, min[1.0, Normal(x, 1)]];", "go - K * go - 0.1 * x * x"
    files = write_task(tmp_path, real("x"), cpfs, reward, values="K = 0.5;")
    options = {"policy": write_policy(tmp_path, "go = K < 1;"), "effort": 0.02, "output": tmp_path / "out"}
    cheap, dear, dearer = rddl_transfer.sweep(*files, vary="K=0,2,3", **options)
    steps = 10 * (1 - 0.9**12)
    gains = [row["solved_return"] - row["source_return"] for row in (cheap, dear, dearer)]
    assert gains == pytest.approx([0, steps, 2 * steps], abs=1e-6)
    assert dear["solved_return_low"] < dear["solved_return"] < dear["solved_return_high"]


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        (["FINE"], "expects 'NAME"),
        (["FINE=1,,2"], "expects 'NAME"),
        (["FINE=1", "FINE=2"], "twice"),
        (["FIN=1"], "--vary:1:1: .* did you mean 'FINE'"),
        (["peak=true"], "varies non-fluents"),
        (["COST(p1)=1,cheap"], "of type real"),
    ],
)
def test_bad_values(tmp_path, vary, message):
    with pytest.raises(InputError, match=message):
        rddl_transfer.sweep(*TASK, vary=vary, policy=POLICY, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("sizes", [(1,), (2,), (20,), (3, 4), (1, 5, 2)])
def test_the_waves_hold_each_row_once_within_the_work_of_three_solves(sizes):
    grid = Grid.of([f"W{i}={','.join(map(str, range(size)))}" for i, size in enumerate(sizes)])
    assert sorted(row for wave in grid.waves for row in wave) == list(range(np.prod(sizes)))
    assert sum(len(wave) * grid.effort_share(wave) for wave in grid.waves) <= 3
