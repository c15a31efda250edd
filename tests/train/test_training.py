import json

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from backends.runtimes import open_backend  # noqa: E402
from flightsw.base.errors import InputError  # noqa: E402
from flightsw.bundle import Bundle, Channel, Head, Target  # noqa: E402
from ground_tools.cli.main import main  # noqa: E402
from ground_tools.datasets import optical  # noqa: E402
from ground_tools.datasets.held_out import TEST_SET  # noqa: E402
from ground_tools.models.export.trained import export_head  # noqa: E402
from ground_tools.train import loop  # noqa: E402
from ground_tools.train.optical import scenes  # noqa: E402
from ground_tools.train.optical.rival_networks import TrimmedUNet, mobilenet_v3_small  # noqa: E402
from ground_tools.train.optical.tinyfirenet_network import TinyFireNet  # noqa: E402
from ground_tools.train.recipe import Trained, TrainingRun  # noqa: E402


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def fitted(folder, fail_at=None):
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    network, calls = torch.nn.Sequential(torch.nn.Dropout(0.1), torch.nn.Linear(3, 1)), []

    def loss(rng):
        calls.append(rng)
        if len(calls) == fail_at:
            raise KeyboardInterrupt
        x = torch.from_numpy(rng.normal(size=(32, 3))).float()
        return (network(x)[:, 0] - 2 * x[:, 0]).square().mean()

    loop.fit(network, loss, TrainingRun("test", folder), 60, 0.2)
    return network[1].weight.detach(), len(calls)


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, monkeypatch):
    unbroken, _ = fitted(tmp_path / "a")
    monkeypatch.setattr(loop, "CHECKPOINT_PERIOD_S", -1)
    with pytest.raises(KeyboardInterrupt):
        fitted(tmp_path / "b", fail_at=11)
    resumed, steps = fitted(tmp_path / "b")
    assert steps == 50 and torch.equal(resumed, unbroken)
    assert unbroken[0].tolist() == pytest.approx([1.8, 0, 0], abs=0.2)


def test_tinyfirenet_is_the_published_size_and_its_tflite_form_is_equal():
    network, tiles = TinyFireNet().eval(), torch.randn(2, 7, 64, 64)
    for block in network.blocks:
        torch.nn.init.uniform_(block[1].weight, 0.5, 1.5)
        torch.nn.init.normal_(block[1].bias)
    assert sum(parameter.numel() for parameter in network.parameters()) == 407_171
    torch.testing.assert_close(network.for_tflite()(tiles), network(tiles), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("fold", "read"), [(None, [0, 2]), (0, [2]), (1, [0, 2])])
def test_no_recipe_reads_the_test_set(tmp_path, monkeypatch, fold, read):
    asked = []
    monkeypatch.setattr(optical, "samples", lambda folds: asked.append(folds) or [])
    scenes.training_scenes(TrainingRun("ember-fire", tmp_path, tmp_path, fold=fold), ())
    assert asked == [read]
    with pytest.raises(InputError, match="splits are 0 to 2"):
        scenes.training_scenes(TrainingRun("ember-fire", tmp_path, tmp_path, fold=3), ())


def test_the_test_set_is_a_quarter_of_the_scenes_and_shares_no_ground_with_the_rest():
    tested = {source.group for name, source in optical.SOURCES.items() if name in TEST_SET}
    assert tested.isdisjoint(source.group for name, source in optical.SOURCES.items() if name not in TEST_SET)
    assert len(TEST_SET.keys() & optical.SOURCES.keys()) >= len(optical.SOURCES) / 4


def test_training_goes_on_until_the_validation_loss_is_flat(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "ROUND_STEPS", 2)
    network, losses = torch.nn.Linear(1, 1), iter(torch.tensor([9, 5, 5, 3, 3.1, 2.99, 1]))
    job, loss = TrainingRun("test", tmp_path), lambda _: network(torch.ones(1)).float().sum()
    assert loop.fit_until_flat(network, loss, lambda _: next(losses), job, 100, 0.1, "fit", 1) == 12


@pytest.mark.parametrize(
    ("network", "millions", "shape"), [(mobilenet_v3_small, 1.5, (3,)), (TrimmedUNet, 5.9, (3, 64, 64))]
)
def test_the_rivals_have_their_published_sizes(network, millions, shape):
    model = network().eval()
    assert round(sum(parameter.numel() for parameter in model.parameters()) / 1e6, 1) == millions
    assert model(torch.zeros(1, 7, 64, 64)).shape[1:] == shape


def test_training_refuses_a_users_folder_and_export_an_unfinished_run(tmp_path, capsys):
    (tmp_path / "thesis.txt").write_text("mine")
    assert main(["train", "ember-fire", "--out", str(tmp_path)]) == 2
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "b")]) == 2
    (tmp_path / "training.json").write_text(json.dumps({"recipe": "ember-fire", "settings": {}, "format_version": 1}))
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "b")]) == 2
    assert main(["train", "tinyfirenet", "--out", str(tmp_path)]) == 2
    errors = capsys.readouterr().err
    for cause in ("neither empty", "not a training folder", "has not finished", "another training run"):
        assert cause in errors


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "steps"), [("ember-fire", 400), ("tinyfirenet", 4)])
def test_a_recipe_trains_and_exports_in_one_xnnpack_partition(tmp_path, monkeypatch, recipe, steps):
    monkeypatch.delenv("FLIGHTSW_DATA", raising=False)
    assert main(["train", recipe, "--steps", str(steps), "--out", str(tmp_path / "run")]) == 0
    assert main(["export", str(tmp_path / "run"), "--out", str(tmp_path / "bundle")]) == 0
    (head,) = Bundle.load(tmp_path / "bundle").heads
    model = open_backend("tflite", tmp_path / "bundle" / head.models["tflite"].path, 3)
    assert model.input.dtype == model.output.dtype == np.int8 and model.describe()["accelerated"]
    assert [op["op_name"] for op in model._interpreter._get_ops_details()].count("DELEGATE") == 1


@pytest.mark.slow
def test_export_fails_when_int8_strays(tmp_path):
    network = torch.nn.Linear(2, 1)
    network.load_state_dict({"weight": torch.tensor([[5.0, 0.0]]), "bias": torch.zeros(1)})
    pixels = np.random.default_rng(0).normal(size=(512, 2)).astype(np.float32)
    head = Head("fire", "pixel", (Channel("swir2"), Channel("nir")), (Target("fire"),), batch=64)
    assert export_head(Trained(network, head, pixels, pixels, ""), tmp_path).models["tflite"].exists()
    with pytest.raises(InputError, match="INT8 strays"):
        export_head(Trained(network, head, pixels * (1, 1000), pixels, ""), tmp_path)
