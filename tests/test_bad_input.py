"""Bad input gets its place and its cause, exit status 2 or 3, and no output."""

import json
import random
import re
import resource
import shutil

import pytest

import rddl_transfer
from corpus import PROBLEMS
from helpers import bundled, bundled_policy, compile_small, real, run, write_policy, write_task
from rddl_transfer import InputError, LimitError, RddlTransferError

DOMAIN, SOURCE, TARGET = bundled("reservoir")
POLICY = bundled_policy("reservoir")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("+ RAINFALL(?d)", "+ RAINFAL(?d)", r":27:15: unknown name 'RAINFAL'; did you mean 'RAINFALL'"),
        ("OUTFLOW(?d) *", "OUTFLOW(?d, ?d) *", r":28:15: OUTFLOW\(dam\) takes 1 argument"),
        ("* release(?d)", "* release(?e)", r"unknown variable '\?e'"),
        ("* release(?d)", "* !release(?d)", r":28:29: unexpected character '!'"),
        ("- OUTFLOW(?d)", "\u2212 OUTFLOW(?d)", "minus sign"),
        ("(water(?d) < LOW(?d))", "(water(?d) ^ LOW(?d))", "must be of type bool, found type real"),
        ("min[CAP", "mn[CAP", "unknown function 'mn'; did you mean 'min'"),
        ("dam : object;", "dam : object", r":6:5: expected ';', found '}'"),
        ("water'(?d) =", "water(?d) =", "did you mean 'water''"),
        ("            water(?d)\n", "            water'(?d)\n", "cyclic CPFs: water' reads water'"),
        ("default = 0.5", "default = 1.5", r":27:30: the probability of Bernoulli must be from 0 to 1"),
        ("RAIN-CHANCE(?d))", "water(?d) / 50)", r":27:30: the probability .* a reachable state breaks"),
        ("bool, default = false };\n    };", "bool, default = 2 };\n    };", "'release' is of type bool"),
        (" LOW(dam)  ", " level(dam)", "the reserved word 'level'"),
        ("[water(?d) >= 0.0]", "[release(?d)]", "cannot read the action-fluent"),
        ("[water(?d) >= 0.0]", "[water(?d) >= 50]", "the start state breaks this invariant"),
        ("default = 100.0", "default = 1e999", "too large"),
    ],
)
def test_faults_in_a_domain(tmp_path, old, new, message):
    broken = tmp_path / "broken.rddl"
    broken.write_text(DOMAIN.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message) as caught:
        rddl_transfer.compile(broken, SOURCE, TARGET, policy=POLICY, output=tmp_path / "out")
    assert re.fullmatch(rf"{re.escape(str(broken))}:\d+:\d+: .*\n.*\n +\^", str(caught.value))
    assert list(tmp_path.iterdir()) == [broken]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([SOURCE, DOMAIN], "are the files swapped"),
        ([DOMAIN, "absent.rddl"], "absent.rddl: cannot read"),
        ([DOMAIN], "name a source instance"),
        (["empty.rddl", SOURCE], "empty.rddl:1:1: .* the file is empty"),
        (["cut.rddl", SOURCE], "found the end of the file"),
        (["wide.rddl", SOURCE], "save the file as UTF-8"),
        ([DOMAIN, SOURCE, "--set", "LOW(t3)=1"], "--set:1:5: unknown object"),
        (
            [DOMAIN, SOURCE, "--set", "OUTFLOW(t2)=6"],
            r"water'\(t2\) changes, because OUTFLOW\(t2\) is 5.0 .* 6.0",
        ),
        ([DOMAIN, SOURCE, "--policy", bundled_policy("powergen")], "policy.rddl:7:9: unknown CPF 'ramp-up'"),
        ([DOMAIN, SOURCE, "--policy", POLICY, "--discount", "1"], "below 1"),
        (
            [DOMAIN, SOURCE, "--policy", POLICY, "--source-q", "network"],
            "needs a source policy that is a plain",
        ),
        (PROBLEMS["SysAdmin_POMDP_ippc2011"].files, "POMDP.*`diff` still works"),
    ],
)
def test_faults_on_the_command_line(tmp_path, arguments, message):
    (tmp_path / "empty.rddl").write_text("")
    (tmp_path / "cut.rddl").write_text(DOMAIN.read_text().partition("+ RAINFALL")[0])
    (tmp_path / "wide.rddl").write_text(DOMAIN.read_text(), encoding="utf-16")
    result = run("compile", *arguments, "-o", "out", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert re.search(message, result.stderr) and "Traceback" not in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("cpfs", "pvariables", "message"),
    [
        ("release(?d) = Bernoulli(0.5);", "", "the policy is random"),
        ("release(?d) = was; was' = ~was;", "was : { state-fluent, bool, default = false };", "stateful"),
    ],
)
def test_policies_that_have_no_bound(tmp_path, cpfs, pvariables, message):
    with pytest.raises(InputError, match=message):
        rddl_transfer.compile(
            DOMAIN, SOURCE, policy=write_policy(tmp_path, cpfs, pvariables), output=tmp_path / "out"
        )


@pytest.mark.parametrize("command", ["verify", "train"])
@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("manifest.json", lambda data: data[:100]),
        ("manifest.json", lambda data: json.dumps(json.loads(data) | {"format_version": 99}).encode()),
        ("lower_bound.py", lambda data: data[: data.index(b"def _table_1")].removesuffix(b"@cache\n")),
        ("simulator.py", lambda data: b"(" + data),
        ("survey.npz", None),
    ],
)
def test_damaged_artifacts(tmp_path, compiled, command, name, damage):
    path = shutil.copytree(compiled("powergen").path, tmp_path / "artifact") / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    options = {"output": tmp_path / "run"} if command == "train" else {}
    with pytest.raises(InputError, match=name):
        getattr(rddl_transfer, command)(path.parent, **options)
    assert not (tmp_path / "run").exists()


def many(count):
    return {"types": "o : object;", "objects": f"o : {{{', '.join(f'n{i}' for i in range(count))}}};"}


@pytest.mark.parametrize(
    ("pvariables", "reward", "options", "message"),
    [
        ("", "x // " + "." * 5_000_000 + "\n", {}, "size limit of 4 MiB"),
        ("", "-(" * 50_000 + "x" + ")" * 50_000, {}, "nest deeper"),
        ("", "sum_{?a:o, ?b:o, ?c:o, ?d:o}[x]", many(1000), "size limit"),
        ("", "sum_{?a:o, ?b:o}[x]", many(3000), "size limit"),
    ],
    ids=["file", "nesting", "ground size", "bindings"],
)
def test_limits_under_a_memory_cap(tmp_path, pvariables, reward, options, message):
    files = write_task(tmp_path, real("x") + pvariables, "x' = x;", reward, **options)

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

    result = run("compile", *files, "-o", tmp_path / "out", preexec_fn=cap)
    assert result.returncode == 3 and message in result.stderr
    assert not (tmp_path / "out").exists()


def test_symbolic_only_stops_at_the_size_budget(tmp_path):
    with pytest.raises(LimitError, match="not linear"):
        compile_small(tmp_path, real("x"), "x' = sin[x] + go;", "K * (x > 0.5)", source_q="symbolic")


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        (" + ".join(f"K * (n == {i})" for i in range(4000)), 2.0),
        (" ".join(f"if (n == {i}) then K * {i} else" for i in range(3000, 0, -1)) + " 0", 6.0),
        ("abs[K * " * 95 + "n" + "]" * 95, 3.0 * 2**95),
    ],
    ids=["sum", "else-if", "nested"],
)
def test_long_expressions_below_the_limits(tmp_path, reward, expected):
    pvariables = "n : { state-fluent, int, default = 3 };"
    artifact = compile_small(tmp_path, pvariables, "n' = n;", reward, "state-invariants { n >= 0; n <= 9; };")
    assert artifact.bound.lower_bound([[3]])[0] == pytest.approx(10 * expected, rel=1e-4)
    assert rddl_transfer.inspect(artifact, html=tmp_path / "page.html")["depends_on"] == ["n"]


def mutated(text, generator):
    tokens = re.findall(r"[\w?@'-]+|\s+|.", text)
    for _ in range(generator.choice([1, 1, 2, 4])):
        index = generator.randrange(len(tokens))
        extra = [
            "0",
            "-1",
            "1e308",
            "pos-inf",
            "@t1",
            "'",
            "_",
            "Discrete",
            "true",
            "/ 0",
            "{}",
            "[",
            "\0",
            "real",
        ]
        tokens[index] = generator.choice(
            ["", generator.choice(tokens), f" {generator.choice(extra)} ", tokens[index] * 2]
        )
    return "".join(tokens)


def fuzz(folder, seed):
    """Whether a mutated pair compiled. Any error but ours escapes."""
    generator = random.Random(seed)
    domain = generator.choice(["powergen", "pick_and_place"])
    paths = [*bundled(domain), bundled_policy(domain)]
    index = generator.choice([0, 0, 0, 1, 2, 3])
    broken = folder / "mutated.rddl"
    broken.write_text(mutated(re.sub(r"//.*", "", paths[index].read_text()).replace("    ", ""), generator))
    paths[index] = broken
    try:
        rddl_transfer.compile(*paths[:3], policy=paths[3], output=folder / "out", cache=False)
    except RddlTransferError:
        return False
    return True


def test_mutated_files_compile_or_are_refused(tmp_path):
    assert {fuzz(tmp_path, seed) for seed in range(250)} == {False, True}
