import numpy as np
import pytest

from flightsw.bundle import Bundle
from flightsw.config.profile import BUILT_IN
from flightsw.cost_model import UnknownGraph, onnx_graph, tflite_graph
from flightsw.cost_model.estimate import head_layers
from flightsw.cost_model.layers import Kind

BUNDLES = [Bundle.load(path.parent) for path in sorted(BUILT_IN.glob("models/*/bundle.json"))]
#: The forms in which exporters write padding, resizing, splitting and changes of shape.
ODD_GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
odd (float[n, 13, 13, 3] tiles) => (float[n, 2] logits)
<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[2] sides = {12, 12},
 int64[8] pads = {0, 0, 1, 2, 0, 0, 1, 0}, int64[2] wide = {8, 2},
 int64[4] grouped = {8, 1, 3, 3}, int64[4] upward = {4, 8, 2, 2}, int64[4] mixing = {4, 3, 3, 3},
 int64[4] twice = {1, 2, 1, 1}, int64 first = {0}, int64[1] rest = {-1}> {
    planes = Transpose<perm = [0, 3, 1, 2]>(tiles)
    padded = Pad(planes, pads)
    mix = ConstantOfShape(mixing)
    mixed = Conv<strides = [2, 2], dilations = [2, 2], pads = [1, 1, 1, 1]>(padded, mix)
    pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(mixed)
    up = ConstantOfShape(upward)
    grown = ConvTranspose<strides = [2, 2]>(pooled, up)
    each = ConstantOfShape(grouped)
    filtered = Conv<group = 8, auto_pad = "SAME_UPPER">(grown, each)
    shape = Shape(filtered)
    leading = Slice(shape, zero, two)
    sizes = Concat<axis = 0>(leading, sides)
    resized = Resize<mode = "linear">(filtered, , , sizes)
    left, right = Split<axis = 1>(resized)
    product = Mul(left, right)
    deep = SpaceToDepth<blocksize = 2>(product)
    flat = DepthToSpace<blocksize = 2>(deep)
    tiled = Tile(flat, twice)
    means = ReduceMean<axes = [-1, -2], keepdims = 1>(tiled)
    batch = Gather(shape, first)
    rows = Unsqueeze(batch, zero)
    target = Concat<axis = 0>(rows, rest)
    vector = Reshape(means, target)
    weights = ConstantOfShape(wide)
    logits = MatMul(vector, weights)
}"""


def sizes_by_onnx_runtime(model, input_shape):
    """The number of values that each node writes, for the nodes that the input's values reach."""
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    varying, nodes = {model.graph.input[0].name}, []
    for node in model.graph.node:
        if varying.intersection(node.input) and node.op_type != "Shape":
            varying.update(node.output)
            nodes.append(node)
    names = [name for node in nodes for name in node.output]
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    inputs = {model.graph.input[0].name: np.zeros(input_shape, "f4")}
    results = dict(zip(names, onnxruntime.InferenceSession(model.SerializeToString()).run(names, inputs)))
    return [sum(results[name].size for name in node.output) for node in nodes]


def multiply_adds(layers):
    return sum(layer.positions * layer.taps * layer.inputs * layer.channels for layer in layers)


@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda bundle: bundle.manifest.name)
def test_shapes_against_onnx_runtime(bundle):
    for head in bundle.heads:
        content, shape = (bundle.folder / head.models["onnx"].path).read_bytes(), (1, *head.input_shape)
        expected = sizes_by_onnx_runtime(pytest.importorskip("onnx").load_from_string(content), shape)
        assert [layer.values_written for layer in onnx_graph.read_layers(content, shape)] == expected


def test_shapes_that_a_graph_computes_against_onnx_runtime():
    model, shape = pytest.importorskip("onnx").parser.parse_model(ODD_GRAPH), (5, 13, 13, 3)
    layers = onnx_graph.read_layers(model.SerializeToString(), shape)
    assert [layer.values_written for layer in layers] == sizes_by_onnx_runtime(model, shape)
    assert multiply_adds(layers) == 5 * (7 * 7 * 9 * 3 * 4 + 4 * 4 * 4 * 4 * 8 + 8 * 8 * 9 * 8 + 8 * 2)
    assert [layer.kind for layer in layers].count(Kind.DEPTHWISE) == 1


def test_both_formats_of_a_network_have_the_same_multiply_adds():
    pairs = [(bundle, head) for bundle in BUNDLES for head in bundle.heads if len(head.models) == 2]
    assert len(pairs) >= 4
    for bundle, head in pairs:
        in_onnx = multiply_adds(head_layers(bundle, head, "onnx_runtime"))
        assert multiply_adds(head_layers(bundle, head, "tflite")) == pytest.approx(in_onnx, rel=0.05)


@pytest.mark.parametrize("reader, suffix", [(onnx_graph, "onnx"), (tflite_graph, "tflite")])
def test_a_damaged_file_gives_layers_or_a_reason(reader, suffix):
    bundle, rng = Bundle.load(BUILT_IN / "models/embernet"), np.random.default_rng(0)
    head = bundle.heads[-1]
    whole, refused = np.frombuffer((bundle.folder / head.models[suffix].path).read_bytes(), np.uint8), 0
    for trial in range(150):
        damaged = whole[: rng.integers(len(whole))].copy() if trial % 10 == 0 else whole.copy()
        damaged[rng.integers(len(damaged), size=4)] = rng.integers(256, size=4)
        try:
            reader.read_layers(damaged.tobytes(), (head.batch, *head.input_shape))
        except UnknownGraph:
            refused += 1
    assert 0 < refused < 150
