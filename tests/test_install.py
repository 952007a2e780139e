"""Installed outside the checkout, the demo works."""

import shutil
import subprocess
import sys
import sysconfig
import venv

from helpers import ROOT
from rddl_transfer import Run


def call(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True, **options
    ).stdout


def test_the_demo_from_a_wheel_and_from_git(tmp_path):
    # One test, so that the second install finds the source policy in the cache.
    for way in ("wheel", "git"):
        install_and_demo(tmp_path / way, way)


def install_and_demo(tmp_path, way):
    copy = tmp_path / "checkout"
    for name in ("rddl_transfer", "templates", "domains"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    if way == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", copy)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    else:
        for arguments in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m test"):
            call("git", *arguments.split(), cwd=copy)
        requirement = f"git+{copy.as_uri()}"
    venv.create(tmp_path / "env")
    # The dependencies are borrowed. A path from a .pth file does not bring our editable install with it.
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "env/bin/python"
    call(
        python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", requirement
    )
    shutil.rmtree(copy)
    assert str(packages) in call(
        python, "-c", "import rddl_transfer; print(rddl_transfer.__file__)", cwd=tmp_path
    )
    assert "proven" in call(python.with_name("rddl-transfer"), "demo", "pick_and_place", cwd=tmp_path)
    assert len(Run(tmp_path / "rddl-transfer-demo/run").curves) == 3 * 10 * 31
