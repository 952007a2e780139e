"""An artifact stands alone, repeats byte for byte, and appears whole or not at all."""

import errno
import os
import subprocess
import sys

import pytest

import rddl_transfer
from helpers import bundled, bundled_policy, run, snapshot
from rddl_transfer import InputError

PAIR, POLICY = bundled("pick_and_place"), bundled_policy("pick_and_place")


def test_the_same_input_gives_the_same_bytes(tmp_path, compiled):
    for seed, cache in (("1", "--no-cache"), ("2", "--cache")):
        run(
            "compile",
            *PAIR,
            "--policy",
            POLICY,
            cache,
            "-o",
            tmp_path / seed,
            env=os.environ | {"PYTHONHASHSEED": seed},
            check=True,
        )
        ours, theirs = snapshot(tmp_path / seed), snapshot(compiled("pick_and_place").path)
        assert {name for name in ours | theirs if ours[name] != theirs[name]} <= {
            "manifest.json",
            "diff/summary.json",
        }


@pytest.mark.parametrize("source_q", ["auto", "sampled"])
def test_the_module_works_alone(tmp_path, compiled, source_q):
    artifact = compiled("pick_and_place", source_q=source_q)
    (tmp_path / "moved.py").write_bytes(artifact.read("lower_bound.py"))
    script = (
        "import sys, numpy.random; before = set(sys.modules); import moved\n"
        "print(moved.lower_bound(moved.encode([{'x': 5.0, 'y': 2.0, 'has-object': True}]))[0, 0])\n"
        "new = {name.split('.')[0] for name in set(sys.modules) - before}\n"
        "print(new - sys.stdlib_module_names - {'numpy'})"
    )
    value, imported = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split(
        "\n", 1
    )
    assert 9.8 < float(value) <= 10 and imported.strip() == "{'moved'}"


def test_compiling_and_inspecting_never_import_torch(tmp_path):
    script = (
        "import sys, rddl_transfer as r; *pair, policy, out = sys.argv[1:]; r.diff(*pair, output=out)\n"
        "r.inspect(r.compile(*pair, policy=policy, output=out), html=out + '.html')\n"
        "print('torch' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, *PAIR, POLICY, tmp_path / "out"], text=True)
        == "False\n"
    )


def test_a_folder_that_is_not_ours_is_left_alone(tmp_path):
    (tmp_path / "manifest.json").write_text('{"mine": true}')
    with pytest.raises(InputError, match="left alone"):
        rddl_transfer.compile(*PAIR, policy=POLICY, output=tmp_path)
    assert snapshot(tmp_path) == {"manifest.json": b'{"mine": true}'}


def test_recompiling_keeps_the_files_that_a_user_added(tmp_path):
    folder = rddl_transfer.compile(*PAIR, policy=POLICY, output=tmp_path / "out").path
    (folder / "run").mkdir()
    added = [folder / "notes.txt", folder / "diff/notes.txt", folder / "run/curves.csv"]
    for path in added:
        path.write_text("mine")
    artifact = rddl_transfer.compile(*PAIR[:2], policy=folder / "policy.rddl", output=folder)
    assert artifact.summary["identical"] and all(path.read_text() == "mine" for path in added)
    assert list(tmp_path.iterdir()) == [folder]
    with pytest.raises(InputError, match="compiled artifact"):
        rddl_transfer.diff(*PAIR, output=folder)


def test_a_full_disk_leaves_the_earlier_artifact(tmp_path, monkeypatch):
    rddl_transfer.compile(*PAIR, policy=POLICY, output=tmp_path / "out")
    before, writes = snapshot(tmp_path), iter(range(100))

    def fail_late(_):
        if next(writes) > 4:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail_late)
    with pytest.raises(InputError, match="No space left"):
        rddl_transfer.compile(*PAIR[:2], policy=POLICY, output=tmp_path / "out")
    assert snapshot(tmp_path) == before


def test_the_cache_is_keyed_by_content(tmp_path, monkeypatch):
    monkeypatch.setenv("RDDL_TRANSFER_CACHE", str(tmp_path / "cache"))

    def is_cached(source=PAIR[1], **options):
        artifact = rddl_transfer.compile(
            PAIR[0], source, output=tmp_path / "out", **{"policy": POLICY} | options
        )
        return next(
            stage["cached"] for stage in artifact.manifest["stages"] if stage["name"] == "Q_s and Q_d"
        )

    (tmp_path / "policy.rddl").write_text(POLICY.read_text().replace("x < 5.0", "x < 6.0"))
    assert [is_cached(), is_cached(set={"PAY(far)": 3})] == [False, True]
    assert not any(
        [
            is_cached(discount=0.8),
            is_cached(horizon=4),
            is_cached(PAIR[2]),
            is_cached(policy=tmp_path / "policy.rddl"),
        ]
    )
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:200])
    assert [is_cached(), is_cached()] == [False, True]
