"""A fake GPU, and a small bundle whose normalisation overflows unless it is kept out of FP16."""

import contextlib
import dataclasses
import gc
import hashlib
import json
import sys

import numpy as np
import pytest

from backends.runtimes import open_backend
from flightsw.bundle import MANIFEST, Bundle, Channel, Head, Manifest, ModelFile, Target

NORMALISED = """
<ir_version: 8, opset_import: ["" : 17]>
normalised (float[n, {tile}, {tile}, 1] tiles) => (float[n, {tile}, {tile}, 1] logits)
<float[1, 1] gain = {{{gain}}}, float epsilon = {{1e-5}}, float[1, 1] last = {{0.5}}> {{
    features = MatMul(tiles, gain)
    mean = ReduceMean<axes = [1, 2]>(features)
    centred = Sub(features, mean)
    squares = Mul(centred, centred)
    variance = ReduceMean<axes = [1, 2]>(squares)
    padded = Add(variance, epsilon)
    deviation = Sqrt(padded)
    scaled = Div(centred, deviation)
    active = Relu(scaled)
    logits = MatMul(active, last)
}}"""


@contextlib.contextmanager
def fake_gpu_machine(monkeypatch):
    """The `Machine` of fake_gpu, which must be left with nothing allocated and no call out of order."""
    pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    from tests.support import fake_gpu

    for name, module in fake_gpu.MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(fake_gpu, "machine", fake_gpu.Machine())
    gc.disable()  # an orderly close does not wait for the collector
    try:
        yield fake_gpu.machine
    finally:
        gc.enable()
    assert fake_gpu.machine.leftovers() == []


def write_manifest(folder, name, heads):
    files = sorted(path for path in folder.iterdir() if path.name != MANIFEST)
    hashes = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    (folder / MANIFEST).write_text(json.dumps(dataclasses.asdict(Manifest(name, tuple(heads), hashes))))
    return Bundle.load(folder)


def normalised_bundle(folder, name="mine", tile=16, batch=4, gain=400.0):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    folder.mkdir(parents=True)
    onnx.save(onnx.parser.parse_model(NORMALISED.format(tile=tile, gain=gain)), folder / "fire.onnx")
    tiles = np.random.default_rng(0).normal(size=(5, tile, tile, 1)).astype(np.float32)
    np.save(folder / "tiles.npy", tiles)
    np.save(folder / "answers.npy", open_backend("onnx_runtime", folder / "fire.onnx", batch).run(tiles))
    head = Head("fire", "segment", (Channel("mwir"),), (Target("fire"),), tile=tile, stride=tile, batch=batch)
    models = {"onnx": ModelFile("fire.onnx", "answers.npy", 0.02)}
    return write_manifest(folder, name, [dataclasses.replace(head, known_tiles="tiles.npy", models=models)])
