"""Small tasks for tests, and the command line as a process."""

import subprocess
import sys
from pathlib import Path

import rddl_transfer

ROOT = Path(__file__).parents[1]
DOMAINS = ROOT / "domains"
COMMAND = [sys.executable, "-m", "rddl_transfer"]


def bundled(domain, target="positive"):
    return [DOMAINS / domain / f"{name}.rddl" for name in ("domain", "source", target)]


def bundled_policy(domain):
    return DOMAINS / domain / "policy.rddl"


def run(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def write_task(
    folder, pvariables, cpfs, reward, more="", *, types="", objects="", values="", settings="discount = 0.9;"
):
    """A domain with a real non-fluent K and a bool action `go`, and an instance of it."""
    folder.mkdir(parents=True, exist_ok=True)
    domain, instance = folder / "domain.rddl", folder / "instance.rddl"
    domain.write_text(
        f"domain small {{\n{f'types {{ {types} }};' if types else ''}\n"
        "pvariables { K : { non-fluent, real, default = 1.0 };"
        " go : { action-fluent, bool, default = false };\n"
        f"{pvariables} }};\ncpfs {{ {cpfs} }};\nreward = {reward};\n{more}\n}}\n"
    )
    sections = (f"objects {{ {objects} }};" if objects else "") + (
        f"non-fluents {{ {values} }};" if values else ""
    )
    instance.write_text(
        f"non-fluents nf {{ domain = small; {sections} }}\n"
        f"instance one {{ domain = small; non-fluents = nf; horizon = 12; {settings} }}\n"
    )
    return domain, instance


def write_policy(folder, cpfs, pvariables=""):
    path = folder / "policy.rddl"
    path.write_text(f"policy rule {{ pvariables {{ {pvariables} }}; cpfs {{ {cpfs} }}; }}\n")
    return path


def write_pair(folder, texts):
    """The arguments for `compile`, from the texts of "source", "target", "instance" and "policy"."""
    paths = {name: folder / f"{name}.rddl" for name in texts}
    for name, text in texts.items():
        paths[name].write_text(text)
    options = {"target_domain": paths["target"], "set": {"K": -0.5}, "policy": paths["policy"]}
    return (paths["source"], paths["instance"]), options


def compile_small(folder, *task, policy="go = true;", task_options=None, **options):
    """The task against itself with K = 2."""
    files = write_task(folder, *task, **(task_options or {}))
    options = {"set": {"K": 2.0}} | options
    return rddl_transfer.compile(
        *files, output=folder / "artifact", policy=write_policy(folder, policy), **options
    )


def real(name, default=0.0):
    return f"{name} : {{ state-fluent, real, default = {default} }};"


def within(low, high, *names):
    return f"state-invariants {{ {' '.join(f'{name} >= {low}; {name} <= {high};' for name in names)} }};"


def snapshot(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
