import warnings

import numpy as np
import onnx
import pytest
import torch
import yaml
from torch import nn
from torch.nn import functional

from flightsw.base.errors import InputError
from flightsw.config.options import RunOptions
from ground_tools.decode import read_downlink
from ground_tools.models.export.bundling import run_model
from ground_tools.models.importer.importer import import_model
from ground_tools.models.importer.onnx_to_torch import OnnxModule
from ground_tools.replay import replay
from ground_tools.science.scene import Scene

ROLES = ("blue", "green", "red", "nir", "swir1", "swir2")
CHANNELS = ["red", "nir", "swir2"]
WINDOW = {"combiner": "window", "tile": 8, "stride": 4, "batch": 4}
SEGMENT = {"combiner": "segment", "tile": 8, "stride": 8, "batch": 4}
PIXEL = {"combiner": "pixel"}
FIRE = (slice(20, 23), slice(30, 34))


class Net(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def hot(layer):
    """A first layer that gives 20 (swir2 - nir) - 5."""
    with torch.no_grad():
        layer.weight.copy_(torch.tensor([0, -20, 20]).reshape(layer.weight.shape))
        layer.bias.fill_(-5)
    return layer


def save(folder, network, shape, contract, opset=17, **keys):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network.eval(), torch.zeros(1, *shape), folder / "a.onnx", opset_version=opset, dynamo=False)
    (folder / "a.yaml").write_text(yaml.safe_dump({"channels": CHANNELS, "targets": ["fire"], **contract, **keys}))
    return folder / "a.onnx", folder / "a.yaml", folder / "bundle"


@pytest.fixture
def burning(tmp_path):
    rng = np.random.default_rng(0)
    values = {role: rng.uniform(0.1, 0.2, (48, 64)).astype(np.float32) for role in ROLES}
    values["swir2"][FIRE] = 1.0
    return Scene("burning", values).write_pass(tmp_path / "burning.pass")


def fire_found(burning, bundle, *sets):
    out = burning.with_name("run")
    replay(burning, out, RunOptions(sets=(f"model={bundle}", *sets)), report=False)
    return read_downlink(out / "downlink.bin")[0].detections == 1


DETECTORS = {
    "window": (
        lambda: Net(lambda x, a, b: b(a(x)).view(x.size(0), -1), hot(nn.Conv2d(3, 1, 1)), nn.MaxPool2d(8)),
        (3, 8, 8),
        WINDOW,
    ),
    "segment": (lambda: Net(lambda x, a: a(x)[..., 0], hot(nn.Linear(3, 1))), (8, 8, 3), SEGMENT),
    "pixel": (lambda: nn.Sequential(hot(nn.Linear(3, 1)), nn.Sigmoid()), (3,), {**PIXEL, "activation": "none"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", DETECTORS)
def test_each_kind_of_model_flies_as_int8(tmp_path, burning, kind):
    network, shape, contract = DETECTORS[kind]
    imported = import_model(*save(tmp_path, network(), shape, contract), [burning])
    assert len(imported.notes) == 1 and "INT8 is calibrated" in imported.notes[0]
    gated, ungated = (fire_found(burning, imported.bundle.folder, *sets) for sets in ((), ["gates.fire=null"]))
    assert gated[FIRE].all() and (gated <= ungated).all()
    reach = 7 if kind == "window" else 0
    ungated[FIRE[0].start - reach : FIRE[0].stop + reach, FIRE[1].start - reach : FIRE[1].stop + reach] = False
    assert not ungated.any()


@pytest.mark.slow
def test_a_channels_first_tflite_file_flies(tmp_path, burning):
    import litert_torch

    network = nn.Sequential(hot(nn.Conv2d(3, 1, 1))).eval()
    _, contract, out = save(tmp_path, network, (3, 8, 8), SEGMENT)
    litert_torch.convert(network, (torch.zeros(1, 3, 8, 8),)).export(str(tmp_path / "a.tflite"))
    assert "takes floats" in import_model(tmp_path / "a.tflite", contract, out).notes[0]
    found = fire_found(burning, out, "gates.fire=null")
    assert found[FIRE].all() and found.sum() == 12
    (tmp_path / "a.tflite").write_bytes((tmp_path / "a.tflite").read_bytes()[:300])
    with pytest.raises(InputError, match="truncated or corrupt"):
        import_model(tmp_path / "a.tflite", contract, out)


def u_net(x, down, up, last):
    low = down(functional.max_pool2d(x, 2))
    parts = [up(low), functional.interpolate(low, x.shape[2:]), functional.interpolate(low, None, 2, "bilinear")]
    return last(functional.pad(torch.cat([*parts, x[:, 1:2]], 1), (1, 1, 1, 1), "reflect"))


def squeeze_excite(x, convolution, dense, norm):
    first, second = functional.avg_pool2d(convolution(x), 2).chunk(2, 1)
    gated = functional.hardswish(first) * functional.hardsigmoid(second.mean((2, 3), keepdim=True))
    return dense(norm(gated.clamp(-1, 6).flatten(1)))


@pytest.mark.parametrize("opset", [13, 20])
@pytest.mark.parametrize(
    ("build", "contract"),
    [
        (
            lambda: Net(
                u_net,
                nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.LeakyReLU(), nn.BatchNorm2d(4)),
                nn.ConvTranspose2d(4, 2, 2, 2),
                nn.Conv2d(11, 2, 3),
            ),
            SEGMENT,
        ),
        (lambda: Net(squeeze_excite, nn.Conv2d(3, 6, 3, 2, 1, groups=3), nn.Linear(12, 3), nn.LayerNorm(12)), WINDOW),
    ],
)
def test_adapted_and_converted_graphs_give_the_networks_outputs(tmp_path, build, contract, opset):
    torch.manual_seed(0)
    network, tiles = build(), torch.randn(6, 3, 8, 8)
    bundle = import_model(*save(tmp_path, network, (3, 8, 8), contract, opset), onnx_only=True).bundle
    flown, expected = bundle.folder / "fire.onnx", network(tiles).detach()
    found = run_model(flown, "onnx", bundle.heads[0], tiles.movedim(1, -1).numpy())
    assert np.allclose(found, expected.movedim(1, -1), atol=1e-4)
    assert np.allclose(OnnxModule(onnx.load(flown))(tiles), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("last", "changes", "cause"),
    [
        (nn.Identity(), {"tile": 16, "stride": 16}, "the contract gives 3 channels in a tile of 16"),
        (nn.Identity(), {"combiner": "window"}, "needs combiner: segment"),
        (nn.Identity(), {"targets": [{"label": "fire", "outputs": [1]}]}, "has 1 outputs"),
        (nn.Identity(), {"activation": "softmax"}, "softmax would always be 1"),
        (nn.Identity(), {"activation": "none"}, "not probabilities"),
        (nn.Identity(), {"chanels": []}, "did you mean 'channels'"),
        (nn.Identity(), {"channels": ["red", "nir", "tir"]}, "tir, which no calibration pass has"),
        (nn.Sigmoid(), {}, "set activation: none"),
        (Net(lambda x: x - x.mean()), {}, "set batch: 1"),
        (Net(torch.cos), {}, "cannot be converted to TFLite: Cos"),
    ],
)
def test_a_model_that_does_not_fit_its_contract_writes_nothing(tmp_path, burning, last, changes, cause):
    paths = save(tmp_path, nn.Sequential(hot(nn.Conv2d(3, 1, 1)), last), (3, 8, 8), SEGMENT, **changes)
    with pytest.raises(InputError, match=cause):
        import_model(*paths, [burning])
    assert not paths[2].exists()
