"""Writing over earlier output never costs the user a file, and damaged records get a clear error."""

import copy
import itertools
import json
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

import rddl_transfer
from helpers import bundled, bundled_policy, snapshot
from rddl_transfer import InputError
from rddl_transfer.store.folders import write_view
from rddl_transfer.store.output import write_artifact
from rddl_transfer.views import terminal
from rddl_transfer.views.figures import png

PAIR, POLICY = bundled("pick_and_place"), bundled_policy("pick_and_place")


@pytest.fixture
def folder(compiled, tmp_path):
    return Path(shutil.copytree(compiled("pick_and_place").path, tmp_path / "out"))


def recompile(folder, *pair, policy=POLICY, pay=3):
    return rddl_transfer.compile(*(pair or PAIR[:2]), set={"PAY(far)": pay}, policy=policy, output=folder)


def kept(folder):
    return {name: content for name, content in snapshot(folder).items() if ".kept" in name}


def test_unedited_files_are_simply_replaced(folder):
    assert not recompile(folder).notes_on_changes() and not kept(folder)


def test_every_edited_file_is_kept(folder, caplog):
    for name in snapshot(folder):
        with (folder / name).open("a") as file:
            file.write("\n")
    edited = snapshot(folder)
    assert not recompile(folder).notes_on_changes()
    assert {name.replace(".kept", ""): content for name, content in kept(folder).items()} == edited
    assert "policy.kept.rddl" in caplog.text
    (folder / "policy.rddl").write_text("again")
    recompile(folder)
    assert (folder / "policy.kept-2.rddl").read_text() == "again"


def test_an_edited_policy_can_be_compiled_where_it_is(folder):
    text = POLICY.read_text().replace("x < 5.0", "x < 6.0")
    (folder / "policy.rddl").write_text(text)
    assert recompile(folder, policy=folder / "policy.rddl").read("policy.rddl").decode() == text
    assert not kept(folder)


def test_an_input_inside_the_artifact_is_kept(folder):
    before = snapshot(folder)
    recompile(folder, folder / "target/domain.rddl", folder / "target/instance.rddl")
    assert kept(folder) == {"target/instance.kept.rddl": before["target/instance.rddl"]}


def test_an_edited_diff_is_kept(tmp_path):
    path = rddl_transfer.diff(*PAIR, output=tmp_path / "out").path / "diff/domain.rddl"
    path.write_text("mine")
    rddl_transfer.diff(*PAIR[:2], output=tmp_path / "out")
    assert kept(tmp_path / "out") == {"diff/domain.kept.rddl": b"mine"}


@pytest.mark.parametrize("name", [".", "diff", "lower_bound.py"])
def test_a_read_only_artifact_is_left_alone(folder, name):
    before = snapshot(folder)
    (folder / name).chmod(0o555)
    with pytest.raises(InputError, match="read-only"):
        recompile(folder)
    (folder / name).chmod(0o755)
    assert snapshot(folder) == before


def test_the_folder_stays_the_same_folder(folder, monkeypatch):
    folder.chmod(0o710)
    (folder / "lower_bound.py").chmod(0o600)
    monkeypatch.chdir(folder)
    recompile(Path("."))
    assert [stat.S_IMODE(os.stat(name).st_mode) for name in (".", "lower_bound.py")] == [0o710, 0o600]
    assert rddl_transfer.load_artifact(folder).summary["changes"][0]["target"] == "3.0"


def test_a_kill_at_any_step_leaves_the_old_artifact_or_the_new(folder, tmp_path, monkeypatch):
    files = snapshot(recompile(tmp_path / "new").path)
    manifest = json.loads(files.pop("manifest.json"))
    (folder / "diff/notes.txt").write_text("mine")
    (folder / "policy.rddl").write_text("edited")
    monkeypatch.setattr(os, "fsync", lambda _: None)
    old, outcomes = snapshot(folder), set()

    def dying(function, calls, last):
        return lambda *args, **options: os._exit(9) if next(calls) == last else function(*args, **options)

    for last in itertools.count():
        victim = Path(shutil.copytree(folder, tmp_path / str(last)))
        if not (child := os.fork()):
            calls = itertools.count()
            for name in ("rename", "replace", "unlink", "rmdir", "fsync"):
                monkeypatch.setattr(os, name, dying(getattr(os, name), calls, last))
            try:
                write_artifact(victim, files, manifest)
            finally:
                os._exit(0)
        was_killed = os.waitpid(child, 0)[1]
        visible = [content for name, content in snapshot(victim).items() if not name.startswith(".")]
        assert b"edited" in visible and (victim / "diff/notes.txt").read_text() == "mine"
        is_old = bool(rddl_transfer.load_artifact(victim).notes_on_changes())
        assert (old if is_old else files).items() <= snapshot(victim).items()
        outcomes.add(is_old)
        write_artifact(victim, files, manifest)
        assert snapshot(victim).keys() - old.keys() == {"policy.kept.rddl"} and not list(victim.glob(".*"))
        if not was_killed:
            break
    assert outcomes == {True, False} and last > 2 * len(files)


def test_a_link_in_place_of_our_folder_is_not_written_through(folder, tmp_path):
    (folder / "source").rename(tmp_path / "mine")
    (folder / "source").symlink_to(tmp_path / "mine")
    with pytest.raises(InputError, match="a folder of the output belongs here"):
        recompile(folder)


def test_a_loop_of_links(folder, tmp_path):
    loop = tmp_path / "loop"
    loop.symlink_to(loop)
    for call in (
        lambda: recompile(loop),
        lambda: recompile(loop / "out"),
        lambda: recompile(folder, policy=loop),
        lambda: recompile(folder, PAIR[0], loop),
        lambda: write_view(loop, "page"),
        lambda: rddl_transfer.load_artifact(loop),
    ):
        with pytest.raises(InputError, match="loop"):
            call()


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(1, len(value))):
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("name", ["manifest.json", "diff/summary.json"])
def test_a_wrong_type_anywhere_is_harmless_or_refused(folder, name):
    record, refused = json.loads((folder / name).read_text()), 0
    for (*parents, last), wrong in itertools.product(list(places(record))[1:], [None, "text", [1], ...]):
        part = damaged = copy.deepcopy(record)
        for key in parents:
            part = part[key]
        part.pop(last) if wrong is ... else part.__setitem__(last, wrong)
        (folder / name).write_text(json.dumps(damaged))
        refused += 1
        with suppress(InputError):
            artifact = rddl_transfer.load_artifact(folder)
            terminal.show_written(artifact)
            artifact.notes_on_changes()
            refused -= 1
    assert refused > 40


def test_a_manifest_cannot_claim_a_file_outside(folder, tmp_path):
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["files"]["../mine"] = manifest["files"]["policy.rddl"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    shutil.copy(folder / "policy.rddl", tmp_path / "mine")
    with pytest.raises(InputError, match="no file inside it"):
        recompile(folder)
    assert (tmp_path / "mine").exists()


def test_a_view_replaces_only_our_own_unedited_view(tmp_path):
    page, plot, picture = tmp_path / "page.html", tmp_path / "plot.png", png(Figure(figsize=(1, 1)))
    for path, content in [(page, "<p>old"), (page, "<p>new"), (plot, picture), (plot, picture)]:
        write_view(path, content)
    assert page.read_text().startswith("<p>new") and imread(plot).ndim == 3
    (tmp_path / "edited.html").write_bytes(page.read_bytes().replace(b"new", b"mine"))
    (tmp_path / "theirs.png").write_bytes(picture)
    shutil.copy(POLICY, tmp_path)
    before = snapshot(tmp_path)
    for name in ("edited.html", "theirs.png", "policy.rddl", "plot.png", "."):
        with pytest.raises(InputError, match="choose another file"):
            write_view(tmp_path / name, "<p>newer")
    assert snapshot(tmp_path) == before
