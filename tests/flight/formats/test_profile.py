import json

import pytest

from flightsw.base.errors import InputError
from flightsw.cli.main import main
from flightsw.config.loading import DEFAULTS, built_in_profiles, default_profile, load_profile
from flightsw.config.payload import Payload
from flightsw.executive.memory_plan import plan_memory


@pytest.mark.parametrize("name", built_in_profiles())
def test_every_profile_fits_its_design_load_and_prints_as_a_profile(name, tmp_path, capsys):
    profile = load_profile(name, backend="tflite" if name.startswith("pi3") else None)
    assert main(["profiles", name]) == 0
    (tmp_path / f"{name}.yaml").write_text(capsys.readouterr().out)
    assert load_profile(tmp_path / f"{name}.yaml") == profile
    payload = Payload.load(profile, simulated=True)
    assert payload.costs or not name.startswith("pi3")
    width, bands = profile.design_load.width, len(profile.sensor.roles)
    plan = plan_memory(payload, width, bands, 4, strip_bytes=8 * 2 * bands * width)
    assert plan.workers >= (1 if "tinyfirenet" in name else 2)


def test_a_profile_extends_another_and_finds_its_files_beside_it(tmp_path):
    text = "\ufeffextends: pi3-tinyfirenet\r\nlink: {rate_bps: 2e6, contacts: c.csv}\r\nthresholds: {scar_nbr: 0.2}\r\n"
    (tmp_path / "mine.yaml").write_bytes(text.encode())
    profile = load_profile(tmp_path / "mine.yaml", ["budgets.memory_mib=80"])
    assert (profile.name, profile.link.rate_bps, profile.budgets.memory_mib) == ("mine", 2_000_000, 80)
    assert profile.link.contacts == str(tmp_path / "c.csv") and profile.link.max_packet_bytes == 340
    assert (profile.thresholds["scar_nbr"].value, profile.thresholds["scar_nbr"].source) == (0.2, "assumed")


def test_each_backend_has_its_own_memory_budget_until_one_is_set():
    assert load_profile(backend="onnx").budgets.memory_mib > 64
    assert load_profile(sets=["budgets.memory_mib=70"], backend="onnx").budgets.memory_mib == 70


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("budgets.memory_mb=64", "did you mean 'budgets.memory_mib'"),
        ("budgets.memory_mib=lots", "budgets.memory_mib must be a finite number"),
        ("budgets.memory_mib=.nan", "finite"),
        ("budgets.alert_latency_s=-1", "must be positive"),
        ("source.paced=2", "true or false"),
        ("thresholds.cloud_blue=9", "outside its range"),
        ("backend=tflight", "did you mean 'tflite'"),
        ("budgets", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(setting, message):
    with pytest.raises(InputError, match=message):
        load_profile(sets=[setting])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: p.yaml", "extends itself"),
        ("model: a\nmodel: b", "repeats the key"),
        ("a: &a [1]\nb: *a", "aliases"),
        ("a: !!python/object/apply:os.getcwd []", "tags"),
        ("a: " + "[" * 500 + "]" * 500, "nested deeper"),
        ("format_version: 2", "format version 2"),
        ("#" * (2 << 20), "limit of 1 MiB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_profile(tmp_path / "p.yaml")


def test_a_newer_bundle_is_refused_by_name(tmp_path):
    (tmp_path / "bundle.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match=r"bundle.json has format version 2"):
        Payload.load(load_profile(sets=[f"model={tmp_path}"]), simulated=True)


@pytest.mark.parametrize("key", ["fire_confidence_percent", "thresholds.fire_confidence_percent", "cloud_blue"])
def test_a_threshold_takes_a_bare_number(key):
    assert load_profile("pi3-landsat", [f"{key}=1"]).threshold_values()[key.rpartition(".")[2]] == 1


@pytest.mark.parametrize(
    "setting, message",
    [
        ("fire_confidance_percent=90", "did you mean 'fire_confidence_percent'"),
        ("thresholds.fire_confidance_percent=90", "did you mean 'fire_confidence_percent'"),
        ("fire_confidence_percent=0.9", "is a percentage"),
    ],
)
def test_a_mistaken_threshold_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        load_profile("pi3-landsat", [setting])


def test_the_default_profile_is_one_that_can_fly_the_bands():
    for name, required in DEFAULTS.items():
        assert load_profile(name).sensor.required_bands == required
    assert default_profile(["red", "nir", "swir2", "mwir"]) == "xavier-mwir"
    with pytest.raises(InputError, match="pi3-landsat, also needs blue, green"):
        default_profile(["red", "nir", "swir2"])
    assert default_profile(["mwir", "t4", "t11"], {"instrument": "VIIRS"}) == "pi3-thermal"
    assert default_profile(["t4", "t11", "swir"], {"instrument": "MASTER"}) == "pi3-master"
