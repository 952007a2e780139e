"""Print every public instance with its domain, and compare both with the originals in pyRDDLGym."""

from collections import Counter

import numpy as np
from common import fresh, write_table

import reference
from corpus import ROOT
from rddl_transfer.language.files import read_pair

STEPS = 3


def trace(domain, instance):
    sampler = reference.simulator(domain, instance)
    model, action = sampler.rddl, sampler.prepare_actions_for_sim({})
    sampler.seed(0)
    steps = [sampler.step(action) for _ in range(STEPS)]
    return model.horizon, model.discount, model.max_allowed_actions, sampler.init_values, steps


def outcome(instance):
    domain = instance.with_name("domain.rddl")
    task, printed = read_pair([domain, instance]).source, (fresh(), fresh())
    printed[0].write_text(task.domain_text())
    printed[1].write_text(task.instance_text())
    try:
        original = trace(domain, instance)
    except Exception as error:
        print(instance.relative_to(ROOT), repr(error)[:200])
        return "pyRDDLGym fails on the original"
    try:
        np.testing.assert_equal(trace(*printed), original)
    except AssertionError:
        print(instance.relative_to(ROOT), "differs")
        return "differs"
    return "the same"


if __name__ == "__main__":
    counts = Counter(outcome(path) for path in sorted(ROOT.rglob("*.rddl")) if path.name != "domain.rddl")
    write_table("corpus.md", "instances", [["Printed and loaded again", "Instances"], *counts.most_common()])
