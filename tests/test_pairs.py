"""Naming a pair: public problems by name, `--set` for many objects, and a diff as one sum."""

import numpy as np
import pytest

import rddl_transfer
import reference
from corpus import PROBLEMS
from helpers import bundled, run, write_task
from rddl_transfer import InputError
from rddl_transfer.language.files import read_pair
from rddl_transfer.language.repository import located
from rddl_transfer.model.diff import pair_tasks

SYSADMIN = "SysAdmin_MDP_ippc2011"


@pytest.fixture
def grid(tmp_path):
    """W(a, b) weighs on(a, b), and V(a, a) weighs a comparison of objects."""
    return write_task(
        tmp_path,
        "W(a, b) : { non-fluent, real, default = 0.0 }; V(a, a) : { non-fluent, real, default = 0.0 };"
        "U(a) : { non-fluent, real, default = 0.0 }; on(a, b) : { state-fluent, bool, default = false };"
        "at : { state-fluent, a, default = @a10 };",
        "on'(?i, ?j) = Bernoulli(0.5); at' = Discrete(a, @a2 : 0.3, @a10 : 0.3, @a1 : 0.4);",
        "(sum_{?i : a, ?j : b} [W(?i, ?j) * on(?i, ?j)])"
        "+ (sum_{?i : a, ?k : a} [V(?i, ?k) * (at == ?i ^ at' == ?k)])"
        "+ (sum_{?i : a} [U(?i) * (exists_{?j : b} [on'(?i, ?j)])])",
        types="a : {@a2, @a10, @a1}; b : object;",
        objects="b : {b1, b2};",
    )


def test_every_public_problem_is_found_by_name():
    for problem in PROBLEMS.values():
        assert located([problem.name, problem.instance.stem.removeprefix("instance")]) == list(problem.files)


def test_a_problem_by_name_on_the_command_line(tmp_path):
    (tmp_path / SYSADMIN).mkdir()
    result = run("diff", SYSADMIN, 5, "--set", "REBOOT-PENALTY=1.0", "-o", SYSADMIN, cwd=tmp_path)
    assert "sum_{?c : computer} [-0.25 * reboot(?c)]" in result.stdout


def test_a_target_instance_is_a_number_or_a_file(tmp_path):
    third = PROBLEMS[SYSADMIN].numbered(3).instance
    assert read_pair([SYSADMIN, 1, 3]).paths == read_pair([SYSADMIN, np.int64(1), third]).paths


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["Sysadmin_MDP_2011", 1], f"did you mean '{SYSADMIN}'"),
        ([SYSADMIN, 11], "no instance 11; it has 1, 2, .* 10"),
        ([SYSADMIN], "name an instance"),
        ([SYSADMIN, 1.5], "found 1.5"),
        ([SYSADMIN, 1, 3], "put the new dynamics in the source as well, and pass the old policy"),
    ],
)
def test_wrong_names(names, message):
    with pytest.raises(InputError, match=message):
        pair_tasks(*read_pair(names)[:2])


@pytest.mark.parametrize("order", [1, -1])
def test_the_narrower_setting_wins(grid, order):
    settings = ["W(?i, ?j)=1", "W(a10, ?j)=2", "W(a10, b2)=3", "V(?i, ?i)=4", "on(?i, b1)=true", "horizon=7"]
    source, target, *_ = read_pair(grid, settings=settings[::order])
    assert [target.value("W", args) for args in target.groundings("ab")] == [1, 1, 2, 3, 1, 1]
    assert [target.value("V", args) for args in target.groundings("aa")] == [4, 0, 0, 0, 4, 0, 0, 0, 4]
    assert [target.value("on", args) for args in target.groundings("ab")] == [True, False] * 3
    assert (source.horizon, target.horizon) == (12, 7)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["W(?i, ?i)=1"], "--set:1:7: .* both of type a and of type b"),
        (["W(?i)=1"], "is given 1 argument"),
        (["W(?i, b1)=1", "W(a1, ?j)=2"], r"W\(a1, b1\) is given two different values"),
        (["horizon=2.5"], "--set:1:9: horizon must be a whole number"),
        (["horizon=3", "horizon=4"], "two different values"),
        (["horizon(?i)=3"], "takes no arguments"),
    ],
)
def test_wrong_settings(grid, settings, message):
    with pytest.raises(InputError, match=message):
        read_pair(grid, settings=settings)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (["W(?i, ?j)=2"], "sum_{?a : a, ?b : b} [2.0 * on(?a, ?b)]"),
        (["W(?i, b2)=-1"], "sum_{?a : a} [-on(?a, @b2)]"),
        (["V(?i, ?k)=1.5"], "sum_{?a : a, ?a2 : a} [1.5 * ((at == ?a) ^ (at' == ?a2))]"),
        (["V(?i, ?i)=1"], "sum_{?a : a} [(at == ?a) ^ (at' == ?a)]"),
        (["U(?i)=3", "W(?i, b1)=1"], "sum_{?a : a} [on(?a, @b1) + 3.0 * (on'(?a, @b1) | on'(?a, @b2))]"),
        (["W(a1, b1)=1", "W(a2, b2)=1", "W(a10, b1)=2"], "on(@a2, @b2) + 2.0 * on(@a10, @b1) + on(@a1, @b1)"),
    ],
)
def test_like_terms_are_one_sum_with_the_same_meaning(grid, tmp_path, settings, expected):
    artifact = rddl_transfer.diff(*grid, set=settings, output=tmp_path / "out")
    brackets = str.maketrans("", "", "()")
    assert artifact.summary["reward"].translate(brackets) == expected.translate(brackets)
    target = tmp_path / "target.rddl"
    target.write_text(artifact.summary["tasks"]["target"]["instance"])
    diff = [artifact.path / "diff" / name for name in ("domain.rddl", "instance.rddl")]
    assert not np.any(reference.diff_reward_gaps(grid, (grid[0], target), diff, 40))


def test_a_file_wins_over_a_problem_of_its_name(tmp_path, monkeypatch):
    domain, source, _ = bundled("reservoir")
    (tmp_path / SYSADMIN).write_text(domain.read_text())
    monkeypatch.chdir(tmp_path)
    assert read_pair([SYSADMIN, source]).source.domain.name == "reservoir"
