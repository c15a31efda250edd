import os
import subprocess
import sys
from pathlib import Path

import pytest

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture(scope="module", autouse=True)
def without_the_checkout():
    """What is installed must not find the checkout through the environment."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield


def unpacked_bundle(board, folder):
    environment = {**os.environ, "PYTHON": sys.executable}
    subprocess.run([DEPLOY / board / "bundle.sh", folder / "bundle.tar.gz"], env=environment, check=True)
    subprocess.run(["tar", "xf", "bundle.tar.gz"], cwd=folder, check=True)
    return folder / f"flightsw-{board}"


@pytest.fixture(scope="session")
def pi_bundle(tmp_path_factory):
    return unpacked_bundle("pi3", tmp_path_factory.mktemp("pi3"))


@pytest.fixture(scope="session")
def xavier_bundle(tmp_path_factory):
    return unpacked_bundle("xavier_nx", tmp_path_factory.mktemp("xavier_nx"))


@pytest.fixture(scope="session")
def a53():
    """Runs Python's arguments on the emulator, and returns the finished process."""

    def run(*arguments):
        environment = {**os.environ, "PYTHON": sys.executable}
        done = subprocess.run([DEPLOY / "emulator/a53", *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    return run
