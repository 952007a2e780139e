"""`train` on the large pairs of competition.csv. It writes two tables of docs/results.md.

Name pairs, such as SysAdmin-5, to run only those. Each finished row is kept in out/benchmarks/adaptation/,
and is not made again until its file is deleted.
"""

import json
import sys
import time

from common import OUT, write_table
from competition_pairs import PAIRS

import rddl_transfer

RESULTS = OUT / "adaptation"
SEEDS = 1
FIRST_PAIRS = list({pair.problem: pair for pair in reversed(PAIRS) if pair.is_discrete}.values())[::-1]


def in_the_first_cell(action, condition):
    return f"""{action}(?x, ?y) = {condition.format("?x", "?y")}
        ^ (?x == argmax_{{?i : x_pos}} [exists_{{?j : y_pos}} [{condition.format("?i", "?j")}]])
        ^ (?y == argmax_{{?j : y_pos}} [{condition.format("?x", "?j")}]);"""


# Each mends the first thing that it finds broken.
RULES = {
    "GameOfLife-5": in_the_first_cell("set", "(~alive({}, {}))"),
    "SysAdmin-5": "reboot(?c) = ~running(?c) ^ (?c == argmax_{?d : computer} [~running(?d)]);",
    "Tamarisk-5": """eradicate(?r) = (?r == argmax_{?q : reach} [
        exists_{?s : slot} [SLOT-AT-REACH(?s, ?q) ^ tamarisk-at(?s)]
    ]) ^ (exists_{?s : slot} [tamarisk-at(?s)]);""",
    "Wildfire-5": in_the_first_cell("put-out", "burning({}, {})"),
}


def artifact_for(pair, source):
    """With default settings, so under the discounted objective."""
    folder = RESULTS / f"{pair.name}.{source}"
    if not (folder / "source").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "source.rddl").write_text(pair.source_domain(), encoding="utf-8")
        options = {}
        if source == "rule":
            options = {"policy": folder / "rule.rddl"}
            options["policy"].write_text(
                f"policy rule {{ pvariables {{ }}; cpfs {{ {RULES[pair.name]} }}; }}"
            )
        domain, instance = pair.files
        files = (folder / "source.rddl", instance)
        rddl_transfer.compile(*files, target_domain=domain, output=folder / "source", **options)
    return folder / "source"


def row_path(pair, source):
    return RESULTS / f"{pair.name}.{source}.json"


def measure(pair, source):
    artifact, started = artifact_for(pair, source), time.process_time()
    methods = ["md-dqn-plus", "dqn"] if source == "rule" else ["md-dqn-plus"]
    run = rddl_transfer.train(
        artifact, RESULTS / f"{pair.name}.{source}.run", methods=methods, seeds=SEEDS, resume=True
    )
    found = {row["method"]: row for row in rddl_transfer.report(run)}
    found |= {"guarantee": run.artifact.manifest["guarantee"], "cpu": time.process_time() - started}
    row_path(pair, source).write_text(json.dumps(found))
    print(pair.name, source, *scores(pair, found), f"{found['cpu']:.0f} s", flush=True)


def scores(pair, found):
    def shown(row, name):
        mean, high = pair.score(row[f"{name}_return"]), pair.score(row[f"{name}_return_interval"][1])
        return f"{mean:.2f} ± {high - mean:.2f}"

    own = [shown(found["md-dqn-plus"], name) for name in ("source", "greedy", "final", "kept")]
    return [*own, shown(found["dqn"], "final")] if "dqn" in found else own


def write(source, pairs, more_titles):
    done = {
        pair: json.loads(row_path(pair, source).read_text())
        for pair in pairs
        if row_path(pair, source).exists()
    }
    if not done:
        return
    rows = [["Pair", "Guarantee", "Model steps", "Source", "Greedy", "End of curve", "Kept", *more_titles]]
    for pair, found in done.items():
        rows.append(
            [pair.name, found["guarantee"], f"{found['md-dqn-plus']['model_steps']:,}", *scores(pair, found)]
        )
    if source == "learned":
        means = (
            sum(pair.score(found["md-dqn-plus"][f"{name}_return"]) for pair, found in done.items())
            / len(done)
            for name in ("source", "greedy", "final", "kept")
        )
        rows.append([f"Mean of {len(done)} of the {len(pairs)}", "", "", *(f"{mean:.2f}" for mean in means)])
    write_table("results.md", source, rows)


if __name__ == "__main__":
    ruled = [pair for pair in FIRST_PAIRS if pair.name in RULES]
    for source, pairs in (("rule", ruled), ("learned", FIRST_PAIRS)):
        for pair in pairs:
            is_wanted = f"{pair.name}.{source}".startswith(tuple(sys.argv[1:]) or "")
            if is_wanted and not row_path(pair, source).exists():
                measure(pair, source)
    write("rule", ruled, ["`dqn`"])
    write("learned", FIRST_PAIRS, [])
