"""`inspect` and `report`, in the terminal and in a real browser."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

import rddl_transfer
from corpus import PROBLEMS
from helpers import bundled, bundled_policy, run, write_policy, write_task

HOSTILE = "<script>document.title='run'</script> $x^$ [/bold]"
# Reports any label that spills out of its box, any overlapping boxes, and any sideways scrolling of the page.
PROBE = """<script>
const faults = [];
for (const graph of document.querySelectorAll('.graph')) {
  const boxes = [...graph.querySelectorAll('rect')].map(rect => rect.getBBox());
  graph.querySelectorAll('text').forEach((text, i) => {
    if (text.getBBox().width > boxes[i].width) faults.push('spill');
  });
  boxes.forEach((a, i) => boxes.slice(0, i).forEach(b => {
    if (a.y === b.y && a.x < b.x + b.width && b.x < a.x + a.width) faults.push('overlap');
  }));
}
if (document.documentElement.scrollWidth > innerWidth) faults.push('wide');
document.body.dataset.faults = faults.join();
</script>"""


def in_browser(page):
    text = page.read_text()
    assert not re.search(r"(src|href)=\"(?!#|data:)|<script|https?://|@import", text)
    browser = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    probed = page.with_suffix(".probed.html")
    probed.write_text(text.replace("</body>", PROBE + "</body>"))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --window-size=1280,900 --dump-dom"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    profile = f"--user-data-dir={page.parent / 'profile'}"
    dom = subprocess.run(
        [browser, *flags.split(), profile, probed.as_uri()], capture_output=True, text=True, check=True
    ).stdout
    assert 'data-faults=""' in dom and "<title>run</title>" not in dom
    return dom


def test_inspect_in_the_terminal_and_as_json(compiled):
    folder = compiled("reservoir").path
    shown = run("inspect", folder, check=True).stdout
    assert all(
        text in shown for text in ("LOW-PENALTY(t1)", "0.5 * (water(@t1) < 45.0)", "proven", "Slack", "Q_d")
    )
    found = json.loads(run("inspect", folder, "--json", check=True).stdout)
    assert found["changes"] == [{"non_fluent": "LOW-PENALTY(t1)", "source": "1.0", "target": "0.5"}]
    assert found["changed_terms"] == [{"term": "water(@t1) < 45.0", "source": -1.0, "target": -0.5}]
    assert (found["depends_on"], found["diagrams"]["diff"]["nodes"]) == (["water(t1)"], 3)


def test_the_page_of_an_artifact_keeps_text_as_text(tmp_path):
    (tmp_path / "policy.rddl").write_text(f"// {HOSTILE}\n" + bundled_policy("pick_and_place").read_text())
    artifact = rddl_transfer.compile(
        *bundled("pick_and_place"), policy=tmp_path / "policy.rddl", output=tmp_path / "out"
    )
    rddl_transfer.inspect(artifact, html=tmp_path / "page.html")
    dom = in_browser(tmp_path / "page.html")
    assert dom.count('<svg class="graph"') == 4 and "&lt;script&gt;" in dom
    assert "Gain where it leaves the source policy" in dom and "has-object is true" in dom


@pytest.mark.parametrize(
    ("name", "expected"), [("Wildfire_MDP_ippc2014", "Only the top"), ("HVAC", "Diff reward")]
)
def test_the_page_of_a_large_or_continuous_diff(tmp_path, name, expected):
    problem = PROBLEMS[name]
    artifact = rddl_transfer.diff(*problem.files, output=tmp_path / "out", **problem.change(tmp_path))
    rddl_transfer.inspect(artifact.path, html=tmp_path / "page.html")
    assert expected in in_browser(tmp_path / "page.html")


def test_the_page_of_a_solved_artifact_shows_where_the_policies_differ(tmp_path):
    # The source policy always goes. That pays only below the top, which takes three steps to reach.
    pvariables = "n : { state-fluent, int, default = 0 };"
    task = (pvariables, "n' = min[3, n + go];", "n - K * go", "state-invariants { n >= 0; n <= 3; };")
    files, policy = write_task(tmp_path, *task), write_policy(tmp_path, "go = true;")
    solved = rddl_transfer.solve(*files, set={"K": 2.0}, policy=policy, output=tmp_path / "out")
    found = rddl_transfer.inspect(solved, html=tmp_path / "page.html")
    assert (found["objective"], found["solved"]["improved"]) == ("episode", True)
    weights = 0.9 ** np.arange(12)
    assert found["values"]["before"]["mean"] == pytest.approx(weights @ (np.minimum(np.arange(12), 3) - 2))
    text = re.sub(r"\s*(<[^>]*>\s*)+", "|", in_browser(tmp_path / "page.html"))
    assert "|n = 3|9&nbsp;to&nbsp;1|go|no-op|9|9|" in text and "otherwise in 75.0% of" in text
    assert "New policy's return in the target task" in text


def test_a_page_replaces_only_a_page(tmp_path, compiled):
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(rddl_transfer.InputError, match="mine"):
        rddl_transfer.inspect(compiled("reservoir"), html=tmp_path / "mine.html")
    assert (tmp_path / "mine.html").read_text() == "mine"


def test_report(tmp_path, compiled):
    folder = tmp_path / HOSTILE.replace("/", "")
    trained = rddl_transfer.train(
        compiled("powergen"), folder, methods=["dqn", "md-dqn-plus"], seeds=3, episodes=40
    )
    plain, plus = rddl_transfer.report(folder, html=tmp_path / "page.html")
    returns = np.reshape([point.value for point in trained.curves if point.method == "dqn"], (3, 5))
    assert [plain[key] for key in ("starting_return", "area_under_curve", "final_return")] == pytest.approx(
        [returns[:, 0].mean(), returns.mean(), returns[:, -1].mean()]
    )
    students = stats.ttest_1samp(returns[:, -1], 0).confidence_interval()
    assert plain["final_return_interval"] == pytest.approx(list(students), rel=1e-4)
    assert plus["episodes_to_95"] is not None and plus["compile_seconds"] > 0 == plain["compile_seconds"]
    assert "md-dqn-plus" in in_browser(tmp_path / "page.html")
    assert folder.name in run("report", folder, check=True).stdout.replace("\n", "")
