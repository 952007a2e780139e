"""xaddpy reads the text that we write as the function that we meant."""

import itertools
import math
import subprocess
import sys
from contextlib import suppress

import pytest
import symengine
from xaddpy import XADD

import rddl_transfer
from helpers import bundled, real, write_task
from rddl_transfer.xadd.text import SYMENGINE_WORDS


def exported(folder, reward, names=("x", "y")):
    cpfs = "".join(f"{name}' = {name};" for name in names)
    files = write_task(folder, "".join(map(real, names)), cpfs, f"K * ({reward})")
    return rddl_transfer.diff(*files, set={"K": 2}, output=folder / "out")


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ("x > 2", lambda x, y: int(x > 2)),
        ("(3 * y - 2 * x >= 1) - (y <= x)", lambda x, y: (3 * y - 2 * x >= 1) - (y <= x)),
        ("if (x == y) then x / 3 else -0.00001 * y", lambda x, y: x / 3 if x == y else -0.00001 * y),
        ("max[x, 2 - y] * abs[y - 1]", lambda x, y: max(x, 2 - y) * abs(y - 1)),
        ("pow[-x, 2] - hypot[x - y, -2] + 7", lambda x, y: x**2 - math.hypot(x - y, 2) + 7),
        ("ln[x + 2] / exp[y] + ceil[x / 2]", lambda x, y: math.log(x + 2) / math.exp(y) + math.ceil(x / 2)),
        ("-x", lambda x, y: -x),
    ],
)
def test_xaddpy_reads_it_back(tmp_path, reward, expected):
    artifact, reader = exported(tmp_path, reward), XADD()
    imported = reader.import_xadd(str(artifact.path / "diff/reward.xadd"))
    # xaddpy decides a tie rightly only between numbers of one kind, and its import makes ints.
    for (context, root), cast in (((reader, imported), int), (artifact.to_xaddpy(), float)):
        for x, y in itertools.product(range(-1, 5), repeat=2):
            values = {symengine.Symbol("x"): cast(x), symengine.Symbol("y"): cast(y)}
            assert context.evaluate(root, {}, values, primitive_type=True) == pytest.approx(expected(x, y))


@pytest.mark.parametrize(
    ("names", "reason"), [(("e", "y"), "'e' as a constant"), (("a-b", "a_b"), "two fluents as one")]
)
def test_names_that_xaddpy_would_misread(tmp_path, names, reason):
    artifact = exported(tmp_path, " + 2 * ".join(names), names)
    assert (
        reason in artifact.summary["xadd"]["left_out"] and not (artifact.path / "diff/reward.xadd").exists()
    )


def test_we_know_the_words_that_symengine_reserves():
    def is_symbol(name):
        with suppress(RuntimeError):
            return symengine.sympify(name).is_Symbol

    names = SYMENGINE_WORDS | {name for name in dir(symengine) if name[0].isalpha()}
    assert {name for name in names if not is_symbol(name)} == SYMENGINE_WORDS


def test_a_diff_does_not_import_xaddpy(tmp_path):
    script = (
        "import sys, rddl_transfer; *pair, out = sys.argv[1:]; rddl_transfer.diff(*pair, output=out)\n"
        "print({'xaddpy', 'symengine'} & sys.modules.keys())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, *bundled("reservoir"), tmp_path / "out"])
    assert printed.strip() == b"set()" and (tmp_path / "out/diff/reward.xadd").exists()
