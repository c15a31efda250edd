"""What the loop relies on, asked of every runtime with every built-in bundle. TensorRT runs over the fake driver."""

import contextlib
import dataclasses
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from backends import BackendError
from backends.runtimes import RUNTIMES, installed, open_backend
from flightsw.bundle import MANIFEST, Bundle
from flightsw.config.profile import BUILT_IN
from flightsw.inference.known_answers import check_known_answers
from flightsw.maintenance.install import prepare
from tests.support.gpu_fixtures import fake_gpu_machine

BUNDLES = sorted(path.parent for path in BUILT_IN.glob(f"models/*/{MANIFEST}"))


@pytest.fixture(params=RUNTIMES)
def backend(request, monkeypatch, tmp_path):
    monkeypatch.setenv("FLIGHTSW_MODELS", str(tmp_path))
    with fake_gpu_machine(monkeypatch) if request.param == "tensorrt" else contextlib.nullcontext():
        if not installed(request.param):
            pytest.skip(f"{request.param} is not installed")
        yield request.param


def opened(bundle, head, backend, batch):
    path = bundle.folder / bundle.model(head, RUNTIMES[backend].model_format).path
    return contextlib.closing(open_backend(backend, path, batch))


def ready(folder, backend):
    bundle = Bundle.load(folder)
    if backend == "tflite" and not all("tflite" in head.models for head in bundle.heads):
        pytest.skip(f"{folder.name} is for a GPU, and has no TFLite model")
    prepare(bundle, backend)
    return bundle


def samples(model, count):
    return model.input.quantise(np.random.default_rng(1).normal(size=(count, *model.input.shape)))


def assert_same(outputs, expected):
    """Float kernels may sum in another order for another batch size."""
    np.testing.assert_allclose(outputs, expected, rtol=0, atol=0.01 * (outputs.dtype.kind == "f"))


@pytest.mark.parametrize("folder", BUNDLES, ids=lambda folder: folder.name)
def test_every_bundle_gives_its_known_answers_and_describes_itself(folder, backend):
    bundle = ready(folder, backend)
    for head in bundle.heads:
        with opened(bundle, head, backend, head.batch) as model:
            model_format = RUNTIMES[backend].model_format
            assert check_known_answers(bundle, head, model, model_format) <= bundle.model(head, model_format).tolerance
            description = json.loads(json.dumps(model.describe()))
        assert description["runtime"] and description["version"] and type(description["accelerated"]) is bool
        assert type(description["warnings"]) is list and (description["accelerated"] or description["warnings"])


def test_short_batches_give_the_same_rows_and_results_belong_to_the_caller(backend):
    bundle = ready(BUILT_IN / "models/embernet", backend)
    for head in bundle.heads:
        with opened(bundle, head, backend, head.batch) as model:
            batch = samples(model, head.batch)
            untouched, whole = batch.copy(), model.run(batch)
            kept = whole.copy()
            assert (whole.shape, whole.dtype) == ((head.batch, *model.output.shape), model.output.dtype)
            for count in {1, max(head.batch - 1, 1)}:
                assert_same(model.run(batch[::-1][:count]), kept[::-1][:count])
        assert np.array_equal(whole, kept) and np.array_equal(batch, untouched)


def test_workers_open_their_own_copies_at_any_batch_size_and_agree(backend):
    bundle = ready(BUILT_IN / "models/embernet", backend)
    head = bundle.heads[0]

    def work(batch):
        with opened(bundle, head, backend, batch) as model:
            return model.run(samples(model, batch))[:1]

    with ThreadPoolExecutor(2) as pool:
        first, *others = pool.map(work, [head.batch, max(head.batch // 2, 1), 1])
    for other in others:
        assert_same(other, first)


def test_closing_twice_is_harmless(backend):
    bundle = ready(BUILT_IN / "models/embernet", backend)
    with opened(bundle, bundle.heads[0], backend, 1) as model:
        description = model.describe()
        model.close()
    assert description["runtime"]


@pytest.mark.parametrize("content", [b"", b"not a model" * 9])
def test_a_broken_file_is_named_in_one_line(backend, tmp_path, content):
    (tmp_path / "broken").write_bytes(content)
    with pytest.raises(BackendError, match="broken") as raised:
        open_backend(backend, tmp_path / "broken", 2)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("numpy, words", [("2.1.0", "numpy<2"), ("1.26.4", "does not load: GLIBC_2.99 not found")])
def test_a_runtime_that_cannot_load_is_named_with_its_remedy(monkeypatch, tmp_path, numpy, words):
    (tmp_path / "tflite_runtime").mkdir()
    (tmp_path / "tflite_runtime/__init__.py").write_text("raise ImportError('GLIBC_2.99\\nnot found')")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("tflite_runtime", "tflite_runtime.interpreter"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(RUNTIMES, "tflite", dataclasses.replace(RUNTIMES["tflite"], packages=("tflite_runtime",)))
    monkeypatch.setattr(np, "__version__", numpy)
    with pytest.raises(BackendError, match=words):
        open_backend("tflite", BUILT_IN / "models/embernet/fire.tflite", 1)


def test_opening_a_tflite_model_prints_nothing():
    code = "import sys; from backends.runtimes import *; open_backend('tflite', Path(sys.argv[1]), 1); sys.exit('end')"
    model = BUILT_IN / "models/embernet/fire.tflite"
    assert subprocess.run([sys.executable, "-c", code, model], capture_output=True).stderr == b"end\n"
