import numpy as np
import onnxruntime
import pytest
import torch
from pyhdf.SD import SD, SDC

from flightsw.base.errors import InputError
from flightsw.config.profile import BUILT_IN
from ground_tools.datasets import DATA_VARIABLE, data_folder
from ground_tools.datasets.scene_list import SceneList
from ground_tools.models.export.convert import write_onnx
from ground_tools.train.loop import predict
from ground_tools.train.master import mlp
from ground_tools.train.mwir import densemae, segmentation
from ground_tools.train.mwir.densemae_network import Autoencoder, Encoder
from ground_tools.train.mwir.unetpp import HrUnetPlusPlus
from ground_tools.train.recipe import TrainingRun, load_tensors, load_trained, train
from ground_tools.train.thermal import ember_thermal
from tests.support.master_files import write_master_line
from tests.support.thermal_scenes import airborne_line, ground, scene


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.mark.parametrize("variant", ["32-trt-ema", "64-trt-frozen", "64-dwres-scratch"])
def test_each_densemae_variant_trains_and_exports(tmp_path, variant):
    trained = train(TrainingRun(f"densemae-{variant}", tmp_path / "run", steps=2))
    write_onnx(trained.network, trained.head, tmp_path / "fire.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "fire.onnx").run(None, {"tiles": trained.checks[:1]})[0]
    assert exported == pytest.approx(predict(trained.network, trained.checks[:1]), abs=1e-3)
    pretraining = tmp_path / "run/checkpoint-pretrain.pt"
    assert pretraining.exists() != variant.endswith("scratch")
    if pretraining.exists():
        before = load_tensors(pretraining)["weights"]["encoder.project.weight"]
        assert torch.equal(before, trained.network.encoder.project.weight) == variant.endswith("frozen")


def test_the_losses_ignore_what_is_invalid():
    inputs, valid = torch.randn(2, 1, 16, 16), torch.zeros(2, 1, 16, 16)
    assert densemae.pretraining_loss(Autoencoder(Encoder(32)), inputs, valid, np.random.default_rng(0)) == 0
    assert segmentation.masked_bce(torch.tensor([0.0, 50.0]), torch.tensor([1.0, -1.0])) == pytest.approx(np.log(2))


def test_the_teacher_follows_the_encoder_and_adds_to_the_loss():
    inputs, encoder = torch.randn(2, 1, 16, 16), Encoder(32)
    plain, distilled = Autoencoder(encoder), Autoencoder(encoder, distilled=True)
    distilled.decoder, before = plain.decoder, encoder.project.bias.clone()
    encoder.project.bias.data += 1
    losses = [
        densemae.pretraining_loss(n, inputs, 0 * inputs + 1, np.random.default_rng(0)) for n in (plain, distilled)
    ]
    assert 0 < losses[1] - losses[0] < 2 * densemae.DISTILLATION_WEIGHT
    assert torch.allclose(distilled.teacher.project.bias, before + 1 - densemae.TEACHER_MOMENTUM, atol=1e-6)


def test_hr_unetpp_trains_and_exports_and_every_node_counts(tmp_path):
    trained = train(TrainingRun("hr-unetpp-2", tmp_path / "run", steps=2))
    write_onnx(trained.network, trained.head, tmp_path / "fire.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "fire.onnx").run(None, {"tiles": trained.checks[:1]})[0]
    assert exported == pytest.approx(predict(trained.network, trained.checks[:1]), abs=1e-3)
    deepest = HrUnetPlusPlus(4)
    deepest(torch.randn(2, 1, 32, 32)).sum().backward()
    assert all(parameter.grad is not None for parameter in deepest.parameters())


def test_embernet_mwir_is_the_same_network_in_its_exported_form(tmp_path):
    trained = train(TrainingRun("embernet-mwir", tmp_path, steps=4))
    exported = predict(trained.network, trained.checks[:8])
    for module in list(trained.network.modules())[1:]:
        module.training = True
    assert predict(trained.network, trained.checks[:8]) == pytest.approx(exported, abs=1e-4)
    assert exported.shape == (8, 8, 8, 1)


@pytest.mark.parametrize(
    ("recipe", "roles", "bands"), [("embernet-mwir", "counts", ()), ("embernet-thermal", "t4 t11", ("t4", "t11"))]
)
def test_fine_tuning_on_a_users_scene_starts_from_the_shipped_network(tmp_path, recipe, roles, bands):
    scene(roles, *ground(shape=(90, 150))).write_pass(tmp_path / "own.pass")
    (tmp_path / "scenes.csv").write_text("input\nown.pass\n")
    base, scenes = BUILT_IN / "models" / recipe, SceneList(tmp_path / "scenes.csv")
    trained = train(TrainingRun(recipe, tmp_path / "run", steps=2, scenes=scenes, base=base, bands=bands))
    tiles = trained.checks[:64]
    whole = np.insert(tiles, 3, ember_thermal.CHANNELS[3].missing, -1) if bands else tiles
    shipped = onnxruntime.InferenceSession(base / "fire.onnx").run(None, {"tiles": whole})[0]
    assert predict(load_trained(tmp_path / "run")[1].network, tiles) == pytest.approx(shipped, abs=0.3)
    assert len(trained.own_scenes) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"bands": ("t4",)}, "reads t4,t11"), ({"base": BUILT_IN / "models/embernet-mwir"}, "is no embernet-thermal")],
)
def test_the_two_band_recipe_refuses_other_bands_and_bundles(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        train(TrainingRun("embernet-thermal", tmp_path, **options))


def test_the_mlp_has_2433_parameters_and_dice_ignores_true_negatives():
    assert sum(parameter.numel() for parameter in mlp.network().parameters()) == 2433
    logits, labels = torch.full((100_000,), -30.0), torch.zeros(100_000)
    labels[:99] = 1
    assert mlp.dice_bce_loss(logits, labels) == pytest.approx(0.99 + 30 * 99 / 100_000, abs=1e-4)


def write_flights(folder, count):
    for flight in range(count):
        night = flight == 1
        path = write_master_line(folder / str(flight), **airborne_line(flight, 64, night)[0], night=night)
        file = SD(str(path), SDC.WRITE)
        file.FlightNumber = f"24-801-0{flight}"
        file.end()
    return folder


def test_a_users_flights_train_the_mlp_and_draw_its_plots(tmp_path):
    train(TrainingRun("master-flights", tmp_path / "run", write_flights(tmp_path / "flights", 3), steps=400))
    rows = [line.split("|") for line in (tmp_path / "run/scores.md").read_text().splitlines() if line.startswith("|")]
    scores = {row[1].strip(): float(row[5]) for row in rows[2:]}
    assert scores["threshold rule"] == 1
    assert scores["MLP"] > 0.8
    assert "logistic regression" in scores
    assert len(list((tmp_path / "run").glob("*.png"))) == 4


def test_a_jobs_data_folder_ends_with_the_job(tmp_path, monkeypatch):
    monkeypatch.setenv(DATA_VARIABLE, str(tmp_path))
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError):
        train(TrainingRun("master-flights", tmp_path / "run", tmp_path / "empty"))
    assert data_folder() == tmp_path


def test_one_flight_cannot_be_split(tmp_path):
    with pytest.raises(InputError, match="a split by flight needs two"):
        train(TrainingRun("master-flights", tmp_path / "run", write_flights(tmp_path / "flights", 1)))
