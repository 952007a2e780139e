"""What the benchmarks share: timing a process, and writing a table into the docs."""

import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
DOMAINS, DOCS, OUT = ROOT / "domains", ROOT / "docs", ROOT / "out" / "benchmarks"
COMMAND = [sys.executable, "-m", "rddl_transfer"]

# The benchmarks use the tests' oracles and their list of public problems.
sys.path.insert(0, str(ROOT / "tests"))
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
os.environ["RDDL_TRANSFER_CACHE"] = str(OUT / "cache")
OUT.mkdir(parents=True, exist_ok=True)
SCRATCH = tempfile.TemporaryDirectory()


class Timed(NamedTuple):
    status: int
    output: str
    wall: float
    cpu: float
    mebibytes: float


def timed(*command, check=True):
    """A child starts with its parent's peak memory, so a small process stands between the two."""
    with tempfile.TemporaryFile("w+") as output, tempfile.NamedTemporaryFile("r") as usage:
        started = time.perf_counter()
        measure = [sys.executable, "-S", str(Path(__file__).with_name("usage.py")), usage.name]
        status = subprocess.call([*measure, *map(str, command)], stdout=output, stderr=subprocess.STDOUT)
        wall = time.perf_counter() - started
        output.seek(0)
        result = Timed(status, output.read(), wall, *map(float, usage.read().split()))
    if check and status:
        raise RuntimeError(result.output)
    return result


def fresh():
    """A path that nothing has used, which is removed when the benchmark ends."""
    return Path(SCRATCH.name, uuid.uuid4().hex)


def pair(domain, target="positive"):
    return [DOMAINS / domain / f"{name}.rddl" for name in ("domain", "source", target)]


def as_arguments(change):
    """What `Problem.change` gives, for the command line."""
    return ["--set", *change["set"]] if "set" in change else ["--target-domain", change["target_domain"]]


def write_table(page, name, rows):
    """Replace what stands between `<!-- name -->` and `<!-- end -->` in a docs page."""
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    table = "\n".join(
        "| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |" for line in lines
    )
    print(table, end="\n\n", flush=True)
    path = DOCS / page
    text, found = re.subn(
        rf"(<!-- {name} -->\n).*?(<!-- end -->)",
        lambda m: f"{m[1]}{table}\n{m[2]}",
        path.read_text(),
        flags=re.S,
    )
    if not found:
        raise KeyError(f"{path} has no table named {name}")
    path.write_text(text)
