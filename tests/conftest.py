import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--update-references", action="store_true", help="rewrite the findings in tests/flight/reference")


@pytest.fixture(scope="session")
def data():
    """The folder of real imagery that docs/evaluation.md describes."""
    folder = os.environ.get("FLIGHTSW_DATA")
    if not folder:
        pytest.skip("set FLIGHTSW_DATA to run the tests on real imagery")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_configuration(tmp_path_factory):
    """Keeps the tests away from the user's own bench key and radio logs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("configuration")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name in ("train", "deploy"):
            item.add_marker(pytest.mark.slow)
