from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import tiny_models
from tests.support.synthetic import landscape, write_pass


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return tiny_models.write_bundle(tmp_path_factory.mktemp("bundle") / "tiny", tiny_models.segmenter())


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    return write_pass(tmp_path_factory.mktemp("pass") / "a.pass", landscape(320, 96, fires=90), line_period_s=0.001)


@pytest.fixture(scope="session")
def brief(tmp_path_factory):
    return write_pass(tmp_path_factory.mktemp("pass") / "c.pass", landscape(48, 32, fires=9), line_period_s=0.0005)


@pytest.fixture(scope="session")
def endless(tmp_path_factory):
    """Five minutes long, so that a test always acts while it is in flight."""
    counts = landscape(320, 32, fires=90)
    return write_pass(tmp_path_factory.mktemp("pass") / "b.pass", counts, repeat=200, line_period_s=0.005)


@pytest.fixture
def background():
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit
