"""One-layer INT8 TFLite models in bundles, made without a training framework."""

import dataclasses
import hashlib
import json

import flatbuffers
import numpy as np

from backends.runtimes import open_backend
from flightsw.bundle import Channel, Head, Manifest, ModelFile, Target

CONV_2D, FULLY_CONNECTED = 3, 9
INT32, INT8 = 2, 9
INPUT_SCALE, OUTPUT_SCALE = 0.01, 0.1
CHANNELS = (Channel("swir2"), Channel("nir"))


def tflite_bytes(op, weights, bias, input_shape, output_shape):
    builder = flatbuffers.Builder()

    def table(*slots):
        builder.StartObject(8)
        for slot, kind, value in slots:
            getattr(builder, f"Prepend{kind}Slot")(slot, value, 0)
        return builder.EndObject()

    def vector(values, dtype):
        return builder.CreateNumpyVector(np.asarray(values, dtype))

    def tables(items):
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    def tensor(shape, kind, buffer, scale):
        quantisation = table((2, link, vector([scale], "f4")), (3, link, vector([0], "i8")))
        return table((0, link, vector(shape, "i4")), (1, "Int8", kind), (2, "Uint32", buffer), (4, link, quantisation))

    def buffer(array):
        builder.Prep(16, array.nbytes)
        return table((0, link, builder.CreateByteVector(array.tobytes())))

    link = "UOffsetTRelative"
    scale = np.abs(weights).max() / 127
    buffers = [
        table(),
        buffer(np.rint(weights / scale).astype("i1")),
        buffer(np.rint(bias / scale / INPUT_SCALE).astype("i4")),
    ]
    tensors = [
        tensor((1, *input_shape), INT8, 0, INPUT_SCALE),
        tensor(weights.shape, INT8, 1, scale),
        tensor(bias.shape, INT32, 2, scale * INPUT_SCALE),
        tensor((1, *output_shape), INT8, 0, OUTPUT_SCALE),
    ]
    options = (
        table((0, "Int8", 1), (1, "Int32", 1), (2, "Int32", 1)) if op == CONV_2D else table()
    )  # unpadded, stride 1
    wiring = (1, link, vector([0, 1, 2], "i4")), (2, link, vector([3], "i4"))
    operator = table(*wiring, (3, "Uint8", 1 if op == CONV_2D else 8), (4, link, options))
    ends = (1, link, vector([0], "i4")), (2, link, vector([3], "i4"))
    graph = table((0, link, tables(tensors)), *ends, (3, link, tables([operator])))
    code = table((0, "Int8", op), (2, "Int32", 3), (3, "Int32", op))
    model = table((0, "Uint32", 3), (1, link, tables([code])), (2, link, tables([graph])), (4, link, tables(buffers)))
    builder.Finish(model, b"TFL3")
    return bytes(builder.Output())


def segmenter(label="fire", stride=4, halo=1, scale=1, batch=8):
    """Fire is bright in swir2, a scar is dark in nir; every pixel of the halo has a small say."""
    side, core = 2 * halo // scale + 1, stride // scale
    weights = np.random.default_rng(1).uniform(-0.5, 0.5, (1, side, side, 2)) / side
    weights[0, side // 2, side // 2] = (20, 0) if label == "fire" else (0, -40)
    head = Head(
        label, "segment", CHANNELS, (Target(label),), "sigmoid", core + side - 1, stride, halo, scale, batch, 0.5
    )
    return head, tflite_bytes(
        CONV_2D, weights, np.array([-9.0 if label == "fire" else 6]), head.input_shape, (core, core, 1)
    )


def per_pixel(batch=64):
    head = Head("fire", "pixel", CHANNELS, (Target("fire"),), batch=batch, working_set_mib=0.5)
    return head, tflite_bytes(FULLY_CONNECTED, np.array([[20.0, -1]]), np.array([-9.0]), (2,), (1,))


def classifier(tile=16, stride=4):
    """Background, fire and scar, from a window's sums."""
    weights = np.random.default_rng(2).uniform(0.5, 1.5, (3, tile, tile, 2)) / tile**2
    weights *= np.array([[0, 0], [60, 0], [0, -30]])[:, None, None]
    targets = Target("fire", (1,)), Target("scar", (1, 2))
    head = Head("both", "window", CHANNELS, targets, "softmax", tile, stride, batch=4, working_set_mib=0.5)
    return head, tflite_bytes(FULLY_CONNECTED, weights.reshape(3, -1), np.array([0, -6.0, 5]), head.input_shape, (3,))


def write_bundle(folder, *models):
    folder.mkdir(parents=True)
    heads = []
    for head, content in models:
        model = ModelFile(f"{head.name}.tflite", f"{head.name}.answers.npy", 3 * OUTPUT_SCALE)
        (folder / model.path).write_bytes(content)
        tiles = np.random.default_rng(0).random((1, *head.input_shape), np.float32)
        backend = open_backend("tflite", folder / model.path, 1)
        np.save(folder / model.answers, backend.output.dequantise(backend.run(backend.input.quantise(tiles))))
        np.save(folder / f"{head.name}.tiles.npy", tiles)
        heads.append(dataclasses.replace(head, known_tiles=f"{head.name}.tiles.npy", models={"tflite": model}))
    hashes = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(folder.iterdir())}
    (folder / "bundle.json").write_text(json.dumps(dataclasses.asdict(Manifest("tiny", tuple(heads), hashes))))
    return folder
