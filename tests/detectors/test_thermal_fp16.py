"""The Xavier's bundles, computed in FP16 but for the normalisations, which the engine builder holds in FP32."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from flightsw.bundle import Bundle
from flightsw.config.profile import BUILT_IN

BUNDLES = ["embernet-mwir", "embernet-thermal", "densemae-32-trt", "densemae-64-dwres"]
#: Ops that TensorRT 8.5 imports with no plugin.
OPS = {"Add", "Cast", "Clip", "Concat", "Constant", "Conv", "Div", "Erf", "Identity", "MaxPool", "Mul", "ReduceMean"}
OPS |= {"Reshape", "Resize", "Sigmoid", "Sqrt", "Sub", "Transpose"}


def load(name):
    bundle = Bundle.load(BUILT_IN / "models" / name)
    (head,) = bundle.heads
    return head, onnx.load(bundle.folder / head.models["onnx"].path)


def run(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)[0]


def halved(array):
    with np.errstate(over="ignore"):
        return array.astype(np.float16).astype(np.float32) if array.dtype == np.float32 else array


def run_in_fp16(model, tiles):
    """Node by node. Only a convolution sums in FP32, as tensor cores do."""
    tensors = {weight.name: halved(numpy_helper.to_array(weight)) for weight in model.graph.initializer}
    tensors["tiles"] = halved(tiles)
    for node in model.graph.node:
        inputs = {name: tensors[name] for name in node.input if name}
        types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in inputs.items()}
        sources = [helper.make_tensor_value_info(name, kind, None) for name, kind in types.items()]
        graph = helper.make_graph([node], "one", sources, [helper.make_empty_tensor_value_info(node.output[0])])
        result = np.asarray(run(helper.make_model(graph, opset_imports=model.opset_import, ir_version=8), inputs))
        normalising = result.ndim == 3  # only within a GroupNorm are the features flattened by group
        tensors[node.output[0]] = result if normalising else halved(result)
        assert np.isfinite(tensors[node.output[0]]).all(), node.name
    return tensors["logits"]


def deviations(kind, side):
    noise, middle = np.random.default_rng(0).normal(size=(side, side)), side // 2
    tile = {"flat": 0 * noise, "saturated": 0 * noise + 6e4, "large fire": noise - 40}.get(kind, noise)
    if kind == "sharp fire":
        tile[middle, middle] = 300
    if kind == "fire":
        tile[middle - 1 : middle + 2, middle - 1 : middle + 2] += 300 * np.outer(*[(0.14, 1, 0.14)] * 2)  # as blurred
    if kind == "large fire":
        tile[:middle], tile[:, :3] = 6e4, np.nan
    return tile[None]


@pytest.mark.parametrize("name", BUNDLES)
def test_tensorrt_8_5_can_import_it_and_its_fp16_weights_are_under_a_megabyte(name):
    _, model = load(name)
    assert [opset.version for opset in model.opset_import] == [17]
    assert {node.op_type for node in model.graph.node} <= OPS
    weights = {weight.name: np.prod(weight.dims) for weight in model.graph.initializer}
    assert 2 * sum(weights.values()) < 1e6
    fixed = set(weights) | {node.output[0] for node in model.graph.node if node.op_type in ("Constant", "Identity")}
    assert all(node.input[1] in fixed for node in model.graph.node if node.op_type == "Conv")


@pytest.mark.parametrize("kind", ["flat", "saturated", "fire", "sharp fire", "large fire"])
@pytest.mark.parametrize("name", [*BUNDLES[:2], *(pytest.param(name, marks=pytest.mark.slow) for name in BUNDLES[2:])])
def test_fp16_stays_finite_and_close(name, kind):
    head, model = load(name)
    levels = deviations(kind, head.tile)
    tiles = head.normalise({"mwir": levels, "t4": 300 + levels / 4, "t11": 295 + np.minimum(levels / 40, 30)})
    exact, rough = (np.tanh(logits / 2) / 2 for logits in (run(model, {"tiles": tiles}), run_in_fp16(model, tiles)))
    assert np.abs(exact - rough).max() < 0.03
    assert (exact > 0).any() or "fire" not in kind
