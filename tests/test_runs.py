"""Runs repeat, survive interruption, and do not depend on where they ran."""

import contextlib
import errno
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rddl_transfer
from corpus import PROBLEMS
from helpers import COMMAND, run, snapshot
from rddl_transfer import InputError
from rddl_transfer.runner.jobs import slices
from rddl_transfer.runner.runs.folder import Point
from rddl_transfer.runner.settings import METHODS


def wait_for(condition):
    for _ in range(6000):
        if result := condition():
            return result
        time.sleep(0.02)
    raise TimeoutError


def results(folder):
    return {
        name: data
        for name, data in snapshot(folder).items()
        if name.startswith(("curves.csv", "weights/", "agents.json", "policy.py"))
    }


@pytest.fixture(scope="module")
def long_run(compiled, tmp_path_factory):
    options = {"methods": "md-dqn-plus", "seeds": 2, "episodes": 800}
    return rddl_transfer.train(compiled("powergen"), tmp_path_factory.mktemp("long") / "run", **options)


def test_the_command_writes_what_the_interface_promises(tmp_path, compiled):
    (tmp_path / "settings.toml").write_text(
        '\ufeffseeds = 2\nmethod = "ppr"\nlearning-rate = 0.002\nwidth = 8\n'
    )
    options = ["--config", tmp_path / "settings.toml", "--width", 16, "--episodes", 20, "--tensorboard"]
    result = run(
        "train", compiled("powergen").path, "-o", tmp_path / "run", "--method", "dqn", *options, check=True
    )
    opened = rddl_transfer.Run(tmp_path / "run")
    assert (
        (opened.path / "curves.csv")
        .read_text()
        .startswith("method,seed,episode,env_steps,return\ndqn,0,0,0,")
    )
    assert [point[:3] for point in opened.curves] == [
        ("dqn", seed, episode) for seed in (0, 1) for episode in (0, 10, 20)
    ]
    assert (opened.plan.settings.width, opened.plan.settings.learning_rate) == (16, 0.002)
    assert (opened.path / "curves.png").read_bytes().startswith(
        b"\x89PNG"
    ) and "final return" in result.stdout
    logged = EventAccumulator(str(opened.path / "tensorboard")).Reload().Scalars("dqn/seed 1")
    assert [event.value for event in logged] == pytest.approx([point.value for point in opened.curves[3:]])


@pytest.mark.parametrize("problem", ["bundled", "sampled and ending early"])
def test_grouping_checkpoints_and_extension_change_nothing(tmp_path, compiled, monkeypatch, problem):
    artifact = compiled("reservoir")
    if problem != "bundled":
        files = PROBLEMS["Blackjack_arcade"].files
        artifact = rddl_transfer.compile(
            *files, policy=lambda seen: {"hit": False}, source_q="sampled", output=tmp_path / "a"
        )
    options = {
        "methods": [method for method in METHODS if method != "warm-start"],
        "episodes": 20,
        "rollout_budget": 5000,
        "prior_effort": 0.002,
    }
    rddl_transfer.train(artifact, tmp_path / "together", seeds=3, **options | {"episodes": 13})
    together = rddl_transfer.train(artifact, tmp_path / "together", resume=True, episodes=20)
    monkeypatch.setattr(slices, "SLICE_SECONDS", 0.01)
    monkeypatch.setattr("rddl_transfer.training.LARGEST_COHORT", 1)
    apart = rddl_transfer.train(artifact, tmp_path / "apart", seeds=3, **options)
    assert results(apart.path) == results(together.path)
    assert len({point.value for point in together.curves if point.method == "dqn"}) > 3


@pytest.mark.parametrize(("interruption", "resuming"), [(signal.SIGKILL, ["--jobs", 2]), (signal.SIGINT, [])])
def test_resuming_gives_the_curves_of_an_unbroken_run(tmp_path, compiled, long_run, interruption, resuming):
    command = ["train", str(compiled("powergen").path), "-o", str(tmp_path / "run")]
    process = subprocess.Popen(
        [*COMMAND, *command, "--seeds", "2", "--episodes", "800"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_for(lambda: list(tmp_path.glob("run/checkpoints/*.npz")))
    process.send_signal(interruption)
    assert b"Traceback" not in process.communicate()[1]
    run(*command, "--resume", *resuming, check=True)
    assert results(tmp_path / "run") == results(long_run.path)


def test_earlier_results_are_never_destroyed(tmp_path, compiled, monkeypatch):
    artifact, folder = compiled("powergen"), tmp_path / "run"
    rddl_transfer.train(artifact, folder, seeds=1, episodes=10)
    before = snapshot(folder)
    for given, options, message in [
        (artifact, {}, "use --resume"),
        (artifact, {"resume": True, "seeds": 2}, "cannot resume with seeds"),
        (artifact, {"resume": True, "episodes": 5}, "cannot resume with episodes"),
        (compiled("powergen", "negative"), {"resume": True}, "cannot resume on"),
    ]:
        with pytest.raises(InputError, match=message):
            rddl_transfer.train(given, folder, **options)

    def disk_is_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(InputError, match="No space left"):
        rddl_transfer.train(artifact, folder, resume=True)
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "mddqn"}, "did you mean 'md-dqn'"),
        ({"seeds": 0}, "seeds must be"),
        ({"tua": 0.1}, "did you mean 'tau'"),
        ({"device": "cuda:99"}, "no such GPU"),
    ],
)
def test_bad_options(tmp_path, compiled, options, message):
    with pytest.raises(InputError, match=message):
        rddl_transfer.train(compiled("powergen"), tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.fixture
def short_run(tmp_path, compiled):
    return rddl_transfer.train(compiled("powergen"), tmp_path / "run", seeds=1, episodes=1)


def test_another_runs_checkpoint_is_refused(tmp_path, compiled, short_run):
    other = rddl_transfer.train(compiled("powergen"), tmp_path / "other", seeds=1, episodes=1, tau=0.5)
    shutil.unpack_archive(Path(__file__).with_name("stored") / "version-1.zip", tmp_path)
    for artifact, folder, foreign in [
        (compiled("powergen"), short_run.path, other.path),
        (compiled("powergen"), short_run.path, tmp_path / "interrupted"),
        (tmp_path / "artifact", tmp_path / "interrupted", tmp_path / "finished"),
        (tmp_path / "artifact", tmp_path / "interrupted", other.path),
    ]:
        shutil.copy(foreign / "checkpoints" / "md-dqn-plus-0.npz", folder / "checkpoints")
        before = results(folder)
        with pytest.raises(InputError, match="belongs to another run"):
            rddl_transfer.train(artifact, folder, resume=True)
        assert results(folder) == before
    with pytest.raises(InputError, match="version 1 kept none"):
        rddl_transfer.train(tmp_path / "artifact", tmp_path / "finished", resume=True, episodes=1000)


def test_records_with_wrong_types(short_run):
    for name, field, value in [
        ("settings.json", "methods", 3),
        ("settings.json", "settings", {"width": "wide"}),
        ("settings.json", "settings", {"width": 0.5}),
        ("results.json", "methods", {"md-dqn-plus": {"seconds": "long"}}),
        ("agents.json", "references", {"source": 1}),
    ]:
        path = short_run.path / name
        whole = path.read_text()
        path.write_text(json.dumps(json.loads(whole) | {field: value}))
        with pytest.raises(InputError, match=f"{name}: this run is damaged"):
            rddl_transfer.report(short_run.path)
        path.write_text(whole)


def test_views_replace_only_views(short_run):
    before = snapshot(short_run.path)
    with pytest.raises(InputError, match="left alone"):
        rddl_transfer.report(short_run, plot=short_run.path / "new.png", html=short_run.path / "curves.csv")
    assert snapshot(short_run.path) == before
    rddl_transfer.report(short_run, plot=short_run.path / "curves.png")


def test_a_curve_that_falls_has_not_arrived_and_one_seed_has_an_interval(short_run):
    def reported(*returns):
        points = [Point("md-dqn-plus", 0, 10 * n, 200 * n, value) for n, value in enumerate(returns)]
        short_run.write_results(points, [point._replace(value=1.0) for point in points], {})
        return rddl_transfer.report(short_run)[0]

    fallen = reported(554, 500, 438)
    assert fallen["episodes_to_95"] is None
    assert fallen["final_return_interval"] == pytest.approx([438 - 1.96, 438 + 1.96], abs=0.01)
    assert reported(554, 438, 553, 552)["episodes_to_95"] == 20
    assert reported(554, 553, 555)["episodes_to_95"] == 0


@pytest.fixture
def ray_head(tmp_path_factory):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = (
        f"--head --block --node-ip-address=127.0.0.1 --port={port} --num-cpus=2 --include-dashboard=false"
    )
    options += " --disable-usage-stats --object-store-memory=200000000"
    # Without clusters Ray keeps to loopback, and does not look for this machine's outside address.
    environment = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    log = tmp_path_factory.mktemp("ray") / "log"
    with log.open("w") as output, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        head = psutil.Popen(
            [Path(sys.executable).with_name("ray"), "start", *options.split()],
            stdout=output,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
        )
        try:
            wait_for(lambda: "Ray runtime started" in log.read_text() or head.poll() is not None)
            assert head.poll() is None, log.read_text()
            yield f"127.0.0.1:{port}", head
        finally:
            for process in [*head.children(recursive=True), head]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            head.wait()


def test_ray_with_a_worker_killed_mid_run(tmp_path, compiled, long_run, ray_head):
    address, head = ray_head
    killed = []

    def kill_a_worker():
        wait_for(lambda: list(tmp_path.glob("run/checkpoints/*.npz")))
        workers = wait_for(
            lambda: [p for p in head.children(recursive=True) if "ray::advance" in "".join(p.cmdline())]
        )
        workers[0].kill()
        killed.append(workers[0])

    killer = threading.Thread(target=kill_a_worker)
    killer.start()
    run(
        "train",
        compiled("powergen").path,
        "-o",
        tmp_path / "run",
        "--seeds",
        2,
        "--episodes",
        800,
        "--ray",
        address,
        check=True,
    )
    killer.join()
    assert killed and results(tmp_path / "run") == results(long_run.path)
