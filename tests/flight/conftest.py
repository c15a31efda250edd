import pytest

from tests.support import tiny_models
from tests.support.synthetic import fly, landscape, write_pass


@pytest.fixture(scope="session")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    models = {
        "segment": [tiny_models.segmenter(), tiny_models.segmenter("scar", stride=32, halo=6, scale=2)],
        "odd": [tiny_models.segmenter(stride=21, halo=3)],
        "pixel": [tiny_models.per_pixel()],
        "window": [tiny_models.classifier()],
    }
    return {name: tiny_models.write_bundle(folder / name, *heads) for name, heads in models.items()}


@pytest.fixture(scope="session")
def bundle(bundles):
    return bundles["segment"]


@pytest.fixture(scope="session")
def burning(tmp_path_factory):
    """1,200 lines with fire and scar all the way."""
    return write_pass(tmp_path_factory.mktemp("pass") / "burning.pass", landscape(1200, 100, fires=300, scars=80))


@pytest.fixture(scope="session")
def nominal(tmp_path_factory, burning, bundle):
    """The untroubled flight of `burning`."""
    return fly(burning, tmp_path_factory.mktemp("nominal"), bundle)
