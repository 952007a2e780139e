"""The code in the docs runs, and the docs agree with the program."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from helpers import DOMAINS, ROOT
from rddl_transfer import Run
from rddl_transfer.cli import app

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def follow(page, folder):
    """Save the page's RDDL files and run its commands and its Python. CI itself runs `make`."""
    (folder / "domains").symlink_to(DOMAINS)
    text = (ROOT / page).read_text()
    for name, content in re.findall(r"`([\w.]+)`:\n\n```rddl\n(.*?)```", text, re.S):
        (folder / name).write_text(content)
    commands = "".join(re.findall(r"```sh\n(.*?)```", text, re.S))
    commands = re.sub(r"(?m)^(make|source) .*", "", commands)
    options = {"cwd": folder, "check": True, "stdout": subprocess.PIPE, "text": True}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = subprocess.run(["bash", "-ec", commands], env=os.environ | {"PATH": path}, **options).stdout
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.S))
    return printed + subprocess.run([sys.executable, "-c", code], **options).stdout


def test_the_tutorial(tmp_path):
    printed = follow("docs/tutorial.md", tmp_path)
    assert "Diff reward: -0.5 * stock(@milk)" in printed and "Guarantee: proven" in printed
    assert printed.splitlines()[-1] == "{'order___milk': True}"
    starts = {point.method: point.value for point in Run(tmp_path / "run").curves if point.episode == 0}
    assert starts["md-dqn-plus"] > starts["dqn"] and (tmp_path / "report.html").exists()


def test_the_readme(tmp_path):
    assert "Guarantee: proven" in follow("README.md", tmp_path)


def test_the_api_page(tmp_path):
    mean_return, fidelity = map(float, follow("docs/api.md", tmp_path).split()[-2:])
    assert mean_return > 27.3415 and fidelity == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_tables_are_filled(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or re.search(rf"(?im)^#+ {anchor.replace('-', '.')}$", target.read_text()), anchor
    assert "-->\n<!-- end" not in text


def test_every_option_is_documented():
    text = (ROOT / "docs/commands.md").read_text()
    for command in typer.main.get_command(app).commands.values():
        for option in command.params:
            names = [*option.opts, *option.secondary_opts]
            assert not names[0].startswith("-") or any(name in text for name in names), names
