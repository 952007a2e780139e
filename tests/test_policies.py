"""What each kind of source policy is compiled as, and that the bound is that of this very policy."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3 import DQN

import rddl_transfer
import reference
from hand_models import MODELS, solve
from helpers import bundled, real, run, within, write_policy, write_task
from rddl_transfer import InputError, improve
from rddl_transfer.policy.stored_network import outputs
from rddl_transfer.simulation.agents import policy_agent
from teaching import walker

PAIR = bundled("powergen")


def source_return(bound):
    solved = solve("powergen", {}, bound.ACTIONS)
    actions = bound.source_action(solved.array)
    return solved.q_policy(actions, 20)[0, actions[0]]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return rddl_transfer.compile(
        *PAIR, source_episodes=300, output=tmp_path_factory.mktemp("trained") / "out"
    )


def test_a_trained_policy_is_good_and_its_bound_is_proven(trained):
    bound, report = trained.bound, trained.manifest["policy"]
    assert source_return(bound) > 38 and report["fidelity"] > 0.8
    assert report["tree_return"] == pytest.approx(source_return(bound), abs=0.5)
    solved = solve("powergen", MODELS["powergen"].positive, bound.ACTIONS)
    reference.assert_bounds(bound, solved.array, solved.q_policy(bound.source_action(solved.array)))


def test_the_written_tree_means_the_same_in_pyrddlgym_on_the_original_domain(trained, tmp_path):
    """Its CPFs are loaded as interm fluents, so that pyRDDLGym's simulator evaluates them."""
    assert reference.load(*PAIR[:2], trained.path / "policy.rddl").policy.cpfs.keys() >= {"ramp-up", "choice"}
    declared, defined = (
        part.split("};\n    };" if i == 0 else "\n    };")[0]
        for i, part in enumerate(
            trained.read("policy.rddl").decode().split("pvariables {")[1].split("cpfs {")
        )
    )
    declared = declared.replace("derived", "interm") + "}; wish(plant) : { interm-fluent, bool };"
    text = PAIR[0].read_text().replace("pvariables {", "pvariables {" + declared)
    (tmp_path / "domain.rddl").write_text(
        text.replace("cpfs {", "cpfs {" + defined.replace("ramp-up(?", "wish(?"))
    )
    sampler = reference.simulator(tmp_path / "domain.rddl", PAIR[1], reference.Branching)
    states = trained.arrays("survey.npz")["states"][:60]
    for state, action in zip(states, trained.bound.source_action(states)):
        sampler.outcomes(state, {})
        assert sampler.subs["wish"].tolist() == [
            f"ramp-up___p{n}" in trained.bound.ACTIONS[action] for n in (1, 2, 3)
        ]


def test_a_second_target_costs_only_its_diff(trained, tmp_path):
    second = rddl_transfer.compile(
        *bundled("powergen", "negative"), source_episodes=300, output=tmp_path / "out"
    )
    assert [stage["name"] for stage in second.manifest["stages"] if stage.get("cached")] == [
        "source policy",
        "Q_s and Q_d",
    ]
    assert second.read("policy.rddl") == trained.read("policy.rddl")


def test_the_papers_literal_bound_is_labelled_estimated(trained, tmp_path):
    literal = rddl_transfer.compile(*PAIR, source_episodes=300, source_q="network", output=tmp_path / "out")
    states = trained.arrays("survey.npz")["states"]
    q_diff = trained.bound.lower_bound(states) - trained.bound.source_q(states)
    assert literal.bound.GUARANTEE == "estimated"
    assert literal.bound.lower_bound(states) == pytest.approx(
        outputs(literal.arrays("source_network.npz"), states) + q_diff, abs=1e-3
    )
    run = rddl_transfer.train(
        literal, tmp_path / "run", methods=["md-dqn-plus", "warm-start"], seeds=1, episodes=0
    )
    assert all(point.value > 33 for point in run.curves)


def test_one_of_our_runs(tmp_path, compiled):
    run = rddl_transfer.train(compiled("powergen", "source"), tmp_path / "run", seeds=2, episodes=30)
    for policy in (run.path, run.weights_path("md-dqn-plus", 1)):
        assert source_return(rddl_transfer.compile(*PAIR, policy=policy, output=tmp_path / "out").bound) > 33
    with pytest.raises(InputError, match="for another task"):
        rddl_transfer.compile(*bundled("reservoir"), policy=run.path, output=tmp_path / "other")


def test_a_stable_baselines3_file(tmp_path, compiled):
    model = DQN("MlpPolicy", compiled("powergen", "source").gymnasium_env(), seed=0, buffer_size=1000).learn(
        600
    )
    model.save(tmp_path / "dqn.zip")
    artifact = rddl_transfer.compile(*PAIR, policy=tmp_path / "dqn.zip", output=tmp_path / "out")
    states = artifact.arrays("survey.npz")["states"]
    theirs = model.q_net(torch.tensor(states, dtype=torch.float32)).detach().numpy()
    assert outputs(artifact.arrays("source_network.npz"), states) == pytest.approx(theirs, abs=1e-4)
    solved = solve("powergen", {}, artifact.bound.ACTIONS)
    actions = model.predict(solved.array, deterministic=True)[0]
    assert source_return(artifact.bound) >= solved.q_policy(actions, 20)[0, actions[0]] - 0.5
    with pytest.raises(InputError, match="for another task"):
        rddl_transfer.compile(*bundled("reservoir"), policy=tmp_path / "dqn.zip", output=tmp_path / "other")


def test_pyrddlgym_symbolic_files_keep_their_boundaries(tmp_path):
    (tmp_path / "t1.xadd").write_text("( [water___t1 > 55] ( [1] ) ( [0] ) )")
    (tmp_path / "t2.xadd").write_text("( [-1.0*water___t2 + 55.0 <= 0]\n\t( [1.0] )\n\t( [0] ) )")
    names = {f"release___{dam}": f"elsewhere/{dam}.xadd" for dam in ("t1", "t2")}
    (tmp_path / "policy.json").write_text(json.dumps({"action-fluents": list(names), **names}))
    bound = rddl_transfer.compile(
        *bundled("reservoir"), policy=tmp_path / "policy.json", output=tmp_path / "out"
    ).bound
    chosen = [bound.ACTIONS[index] for index in bound.source_action([[55, 55], [55.5, 54.5]])]
    assert chosen == [{"release___t2": True}, {"release___t1": True}]
    (tmp_path / "t1.xadd").write_text("( [0.5] )")
    with pytest.raises(InputError, match=r"t1\.xadd:1:.*random"):
        rddl_transfer.compile(*bundled("reservoir"), policy=tmp_path / "policy.json", output=tmp_path / "out")


@pytest.mark.parametrize(
    "policy",
    [
        lambda seen: {"go": seen["x"] < 3},
        lambda states: states[:, 0] < 3,
        lambda states: np.column_stack([states[:, 0] - 2.5, 2.5 - states[:, 0]]),
    ],
)
def test_any_callable(tmp_path, policy):
    files = write_task(
        tmp_path,
        real("x"),
        "x' = min[6.0, max[0.0, x + 2 * go - 1]];",
        "K * (x >= 2 ^ x <= 3)",
        within(0, 6, "x"),
    )
    artifact = rddl_transfer.compile(*files, policy=policy, output=tmp_path / "out")
    assert artifact.bound.source_action(np.arange(7.0)[:, None]).tolist() == [1, 1, 1, 0, 0, 0, 0]
    assert artifact.manifest["policy"]["leaves"] == 2


def test_a_random_callable_is_refused(tmp_path):
    generator = np.random.default_rng(0)
    with pytest.raises(InputError, match="random or stateful"):
        rddl_transfer.compile(
            *PAIR, policy=lambda states: generator.integers(8, size=len(states)), output=tmp_path / "out"
        )


def test_a_list_of_rules_is_copied_exactly_where_nothing_can_be_proven(tmp_path):
    def first_down(states):
        return np.where(states.all(axis=1), 0, 1 + states.argmin(axis=1))

    artifact = rddl_transfer.compile("SysAdmin_MDP_ippc2011", 3, policy=first_down, output=tmp_path / "out")
    states, report = artifact.arrays("survey.npz")["states"], artifact.manifest["policy"]
    assert (artifact.bound.source_action(states) == first_down(states)).all()
    assert (report["leaves"], report["tree_return"]) == (21, report["teacher_return"])


def test_a_plan_is_copied_into_a_network_that_reads_the_step(tmp_path, monkeypatch):
    class Plan:
        def reset(self):
            self.step = 0

        def sample_action(self, seen):
            self.step += 1
            return {"go": self.step > 6}

    monkeypatch.setattr(improve, "imitate", partial(improve.imitate, effort=0.02))
    files = write_task(tmp_path, real("x"), "x' = sin[x] + Normal(0, 1);", "K * go * (1 + cos[x])")
    artifact = rddl_transfer.compile(*files, policy=Plan(), objective="episode", output=tmp_path / "out")
    report = artifact.manifest["policy"]
    assert report["form"] == "network" and not artifact.holds("policy.rddl")
    assert report["network_return"] == pytest.approx(report["teacher_return"], rel=0.02)
    assert artifact.bound.source_action(np.zeros((2, 1)), [10, 3]).tolist() == [0, 1]


def test_a_python_file(tmp_path):
    files, path = walker(tmp_path), tmp_path / "mine.py"
    (tmp_path / "neighbour_of_mine.py").write_text("LIMIT = 3")
    text = "from neighbour_of_mine import LIMIT\ndef policy(seen):\n    return {'go': seen['x'] < LIMIT}\n"
    path.write_text(text + "if __name__ == '__main__':\n    raise SystemExit")
    bound = rddl_transfer.compile(*files, policy=path, output=tmp_path / "out").bound
    assert bound.source_action(np.arange(7.0)[:, None]).tolist() == [1, 1, 1, 0, 0, 0, 0]
    for content, message in [
        ("", "must define `policy`"),
        ("def policy(:", r"mine\.py:1:12: "),
        ("import absent_module", r"mine\.py:1:1: ModuleNotFoundError"),
        ("policy = lambda seen: {'og': 1}", r"mine\.py: unknown action fluent"),
    ]:
        path.write_text(content)
        with pytest.raises(InputError, match=message):
            rddl_transfer.compile(*files, policy=path, output=tmp_path / "out")
    path.write_text(text.replace("LIMIT}", "LIMIT + 1 // int(5 - seen['x'])}"))
    result = run("compile", *files, "--policy", path, "-o", tmp_path / "out")
    assert result.returncode == 2 and result.stderr.startswith(f"{path}:3:39: ZeroDivisionError")


def test_an_artifacts_rules_keep_the_non_fluents_that_they_were_written_for(tmp_path, caplog):
    domain, instance = walker(tmp_path)
    policy = write_policy(tmp_path, "go = x < K + 2;")
    policy = rddl_transfer.compile(domain, instance, policy=policy, output=tmp_path / "first")
    domain.write_text(
        domain.read_text().replace("default = 1.0", "default = 3.0").replace("2 * go", "3 * go")
    )
    for name in ("second", "third"):
        policy = rddl_transfer.compile(domain, instance, policy=policy, output=tmp_path / name)
        assert policy.bound.source_action(np.arange(7.0)[:, None]).tolist() == [1, 1, 1, 0, 0, 0, 0]
        assert policy.manifest["guarantee"] == "proven"
    agent = policy_agent(rddl_transfer.load_artifact(tmp_path / "first").policy)
    (tmp_path / "first/policy.rddl").write_text("edited")
    for policy in (
        tmp_path / "first",
        tmp_path / "first/policy.py",
        agent,
    ):
        bound = rddl_transfer.compile(domain, instance, policy=policy, output=tmp_path / "out").bound
        assert bound.source_action(np.arange(7.0)[:, None]).tolist() == [1, 1, 1, 0, 0, 0, 0]
    assert "pass that file to use the edits" in caplog.text
    with pytest.raises(InputError, match="for another task: its state fluents differ"):
        rddl_transfer.compile(*PAIR, policy=tmp_path / "first", output=tmp_path / "out")


def test_what_version_1_stored(tmp_path, compiled):
    shutil.unpack_archive(Path(__file__).with_name("stored") / "version-1.zip", tmp_path)
    pair, original = bundled("pick_and_place"), compiled("pick_and_place")
    states = original.arrays("survey.npz")["states"]
    for name in ("rules", "module"):
        bound = rddl_transfer.compile(*pair, policy=tmp_path / "artifact", output=tmp_path / name).bound
        assert (bound.source_action(states) == original.bound.source_action(states)).all()
        (tmp_path / "artifact/policy.rddl").write_text("edited")
    for method in ("dqn", "md-dqn-plus"):
        weights = tmp_path / f"finished/weights/{method}-0.npz"
        artifact = rddl_transfer.compile(*pair, policy=weights, output=tmp_path / "out")
        agent = rddl_transfer.load_agent(tmp_path / "finished", method, 0)
        earned = agent.evaluate(artifact.pyrddlgym_env())["mean"]
        assert artifact.manifest["values"]["target_task"]["mean"] == pytest.approx(earned)
    again = rddl_transfer.compile(*pair, policy=tmp_path / "finished", output=tmp_path / "artifact")
    assert again.manifest["format_version"] == 2 and again.manifest["policy"]["kind"] == "run"
