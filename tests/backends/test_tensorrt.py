import contextlib
import json
import os
import signal

import numpy as np
import pytest

from backends import BackendError
from backends.runtimes import open_backend
from flightsw.base.errors import BudgetError, InputError
from flightsw.bundle import Bundle
from flightsw.config.profile import BUILT_IN
from flightsw.maintenance.install import prepare
from tests.support import synthetic
from tests.support.gpu_fixtures import fake_gpu_machine, normalised_bundle, write_manifest


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    monkeypatch.setenv("FLIGHTSW_MODELS", str(tmp_path / "models"))
    with fake_gpu_machine(monkeypatch) as machine:
        yield machine


@pytest.fixture
def bundle(gpu, tmp_path):
    return normalised_bundle(tmp_path / "bundle")


def opened(bundle, backend="tensorrt"):
    return contextlib.closing(open_backend(backend, bundle.folder / "fire.onnx", bundle.heads[0].batch))


def described(bundle):
    with opened(bundle) as model:
        return model.describe()


def stored(bundle, suffix):
    return list(bundle.folder.parent.glob(f"models/.engines/*{suffix}"))


def test_flight_never_builds_an_engine(gpu, bundle):
    with pytest.raises(BackendError, match=r"none has been built.*flightsw install"):
        described(bundle)
    assert gpu.calls == []


def test_a_good_engine_is_kept_until_a_rebuild_is_asked_for(gpu, bundle):
    prepare(bundle, "tensorrt")
    first, (engine,) = described(bundle), stored(bundle, ".engine")
    assert first["engine_bytes"] == engine.stat().st_size
    prepare(bundle, "tensorrt")
    assert described(bundle) == first and gpu.calls.count("build_serialized_network") == 1
    prepare(bundle, "tensorrt", rebuild=True)
    assert described(bundle)["engine_sha256"] != first["engine_sha256"]


def test_a_changed_engine_is_refused_until_install_mends_it(bundle):
    prepare(bundle, "tensorrt")
    (engine,) = stored(bundle, ".engine")
    engine.write_bytes(engine.read_bytes() + b"\0")
    with pytest.raises(BackendError, match="pinned hash"):
        described(bundle)
    prepare(bundle, "tensorrt")
    assert described(bundle)["accelerated"]


@pytest.mark.parametrize(
    "change, words",
    [
        ({"tensorrt": "8.4.1.5"}, "for TensorRT 8.4.1.5"),
        ({"gpu": "Orin"}, "on Orin"),
        ({"format_version": 2}, "format version 2"),
        ({"engine_sha256": "../bundle/fire"}, "cannot be read"),
        ({"fp16_layers": "many"}, "cannot be read"),
        ({"surplus": 1}, "cannot be read"),
    ],
)
def test_a_pin_from_elsewhere_is_refused(bundle, change, words):
    prepare(bundle, "tensorrt")
    (pin,) = stored(bundle, ".json")
    pin.write_text(json.dumps({**json.loads(pin.read_text()), **change}))
    with pytest.raises(BackendError, match=words):
        described(bundle)


def test_normalisation_stays_in_fp32_and_the_rest_does_not(bundle):
    prepare(bundle, "tensorrt")
    assert (described(bundle)["fp16_layers"], described(bundle)["layers"]) == (3, 10)
    tiles = bundle.array("tiles.npy")[:3].copy()
    assert np.square(400 * tiles).max() > np.finfo(np.float16).max
    tiles[1], tiles[2, 3, 3] = 0, 100  # flat, and a fire
    with opened(bundle) as model, opened(bundle, "onnx_runtime") as reference:
        np.testing.assert_allclose(model.run(tiles), reference.run(tiles), atol=0.01)


def test_an_engine_that_overflows_all_the_same_is_never_pinned(gpu, tmp_path):
    bundle = normalised_bundle(tmp_path / "bundle", gain=1e5)
    with pytest.raises(InputError, match="known answers"):
        prepare(bundle, "tensorrt")
    assert stored(bundle, ".engine") == stored(bundle, ".json") == []


def test_a_build_that_came_out_as_fp32_says_so(gpu, bundle):
    gpu.fp16_is_faster = False
    prepare(bundle, "tensorrt")
    assert (described(bundle)["accelerated"], described(bundle)["fp16_layers"]) == (False, 0)


def test_an_engine_over_its_budget_is_not_pinned_and_the_next_build_is_quick(gpu, bundle):
    with pytest.raises(BudgetError, match=r"over budgets\.engine_mib of 0\.001"):
        prepare(bundle, "tensorrt", engine_mib=0.001)
    assert stored(bundle, ".json") == [] and gpu.layers_timed == 10
    prepare(bundle, "tensorrt", engine_mib=1)
    assert gpu.layers_timed == 10
    with pytest.raises(BudgetError, match="engine_mib"):  # one that is already pinned is judged too
        prepare(bundle, "tensorrt", engine_mib=0.001)


def test_a_rebuild_or_a_damaged_timing_cache_times_every_layer_again(gpu, bundle):
    prepare(bundle, "tensorrt")
    prepare(bundle, "tensorrt", rebuild=True)
    assert gpu.layers_timed == 20
    stored(bundle, ".timings")[0].write_bytes(b"junk")
    stored(bundle, ".json")[0].unlink()
    prepare(bundle, "tensorrt")
    assert gpu.layers_timed == 30 and stored(bundle, ".timings")[0].read_bytes() != b"junk"


def test_a_build_reports_its_progress_and_a_kept_engine_has_none(bundle, monkeypatch):
    monkeypatch.setattr("backends.runtimes.tensorrt.build.PROGRESS_PERIOD_S", 0)
    lines = []
    for _ in range(2):
        prepare(bundle, "tensorrt", report=lines.append)
    assert lines[0].startswith("Building an engine for fire.onnx") and "3 of 10 layers in FP16" in lines[-1]
    assert len(lines) == 12 and all("still timing" in line for line in lines[1:-1])


def test_ctrl_c_ends_a_build_and_stores_nothing(bundle, monkeypatch):
    monkeypatch.setattr("backends.runtimes.tensorrt.build.PROGRESS_PERIOD_S", 0)
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            prepare(
                bundle, "tensorrt", report=lambda line: "still timing" in line and signal.raise_signal(signal.SIGINT)
            )
        finally:
            os._exit(0)
    assert os.WTERMSIG(os.waitpid(child, 0)[1]) == signal.SIGINT and not stored(bundle, "")


@pytest.mark.parametrize("need", [None, "a failed build", "a plugin"])
def test_cublas_and_cudnn_stay_off_unless_a_layer_needs_them(gpu, bundle, need):
    gpu.needs_libraries = need == "a failed build"
    prepare(Bundle.load(BUILT_IN / "models/tinyfirenet") if need == "a plugin" else bundle, "tensorrt")
    libraries = {"CUBLAS", "CUBLAS_LT", "CUDNN"} if need else set()
    assert gpu.tactics == {"EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS", *libraries}


def test_a_large_batch_is_copied_while_its_first_half_runs_and_a_short_one_launches_less(gpu, tmp_path):
    bundle = normalised_bundle(tmp_path / "bundle", tile=224, batch=7)
    prepare(bundle, "tensorrt")
    tiles = np.random.default_rng(2).normal(size=(7, 224, 224, 1)).astype(np.float32)
    launch = ["memcpy_htod_async", "execute_async_v3", "memcpy_dtoh_async"]
    with opened(bundle) as model, opened(bundle, "onnx_runtime") as reference:
        for count, launches in ((7, 2), (1, 1), (5, 2), (4, 1)):
            gpu.calls.clear()
            np.testing.assert_allclose(model.run(tiles[-count:]), reference.run(tiles[-count:]), atol=0.01)
            calls = [call for call in gpu.calls if call not in ("record", "wait_for_event")]
            assert calls == [*launch * launches, "synchronize"]


@pytest.mark.parametrize(
    "call",
    ["init", "build_serialized_network", "deserialize_cuda_engine", "create_execution_context", "mem_alloc", "record"],
)
def test_a_failure_while_installing_gives_its_cause_and_frees_everything(gpu, bundle, call):
    gpu.failing = call
    with pytest.raises(BackendError, match=f"(?i){call} failed") as raised:
        prepare(bundle, "tensorrt")
    assert gpu.leftovers() == [] and "chatter" not in str(raised.value)


@pytest.mark.parametrize("call", ["execute_async_v3", "memcpy_dtoh_async"])
def test_a_failed_batch_does_not_spoil_the_next(gpu, bundle, call):
    prepare(bundle, "tensorrt")
    tiles = bundle.array("tiles.npy")[:4]
    with opened(bundle) as model:
        gpu.failing = call
        with pytest.raises(BackendError, match=call):
            model.run(-tiles)
        gpu.failing = None
        np.testing.assert_allclose(model.run(tiles), bundle.array("answers.npy")[:4], atol=0.01)


def test_a_file_that_the_parser_refuses_is_named(bundle):
    (bundle.folder / "fire.onnx").write_bytes(b"junk")
    with pytest.raises(BackendError, match=r"cannot import .*fire\.onnx"):
        prepare(write_manifest(bundle.folder, "mine", bundle.heads), "tensorrt")


@pytest.mark.parametrize("version", ["8.4.1.5", "11.0.0"])
def test_an_unsupported_tensorrt_is_named(bundle, monkeypatch, version):
    monkeypatch.setattr("tensorrt.__version__", version)
    with pytest.raises(BackendError, match=f"{version} is not supported"):
        prepare(bundle, "tensorrt")


def test_the_loop_flies_on_two_workers_and_finds_what_fp32_finds(gpu, tmp_path):
    folder = BUILT_IN / "models/embernet"
    prepare(Bundle.load(folder), "tensorrt")
    scene = synthetic.write_pass(tmp_path / "scene.pass", synthetic.landscape(96, 128, fires=6))
    half, single = (
        synthetic.fly(
            scene, tmp_path / name, folder, "budgets.memory_mib=1e6", profile="pi3-landsat", backend=name, threads=2
        )
        for name in ("tensorrt", "onnx_runtime")
    )
    assert half.summary["status"] == "nominal" and gpu.calls.count("build_serialized_network") == len(
        Bundle.load(folder).heads
    )
    assert single.alerted.any() and (half.alerted != single.alerted).sum() <= 0.02 * single.alerted.sum()
