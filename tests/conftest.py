import os

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")

import rddl_transfer
from helpers import bundled, bundled_policy


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["RDDL_TRANSFER_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """A bundled pair, compiled once with its policy.rddl. Tests must not change it."""
    made = {}

    def get(domain, target="positive", **options):
        key = (domain, target, *options.items())
        if key not in made:
            output = tmp_path_factory.mktemp("compiled") / "artifact"
            made[key] = rddl_transfer.compile(
                *bundled(domain, target), output=output, policy=bundled_policy(domain), **options
            )
        return made[key]

    return get
