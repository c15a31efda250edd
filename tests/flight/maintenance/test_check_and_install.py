import dataclasses
import json
import shutil

import numpy as np
import pytest

from backends.boards import probe
from backends.runtimes import installed
from flightsw.bundle import Bundle
from flightsw.cli.main import main
from flightsw.config.loading import load_profile
from flightsw.config.profile import BUILT_IN
from flightsw.maintenance.check import check_unit
from flightsw.maintenance.install import install_bundle
from tests.backends.test_boards import PI, XAVIER, firmware, plant
from tests.support.gpu_fixtures import fake_gpu_machine, normalised_bundle, write_manifest

EMBERNET = str(BUILT_IN / "models/embernet")


@pytest.fixture(autouse=True)
def models(monkeypatch, tmp_path):
    monkeypatch.setenv("FLIGHTSW_MODELS", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture
def mine(tmp_path):
    folder = shutil.copytree(EMBERNET, tmp_path / "my bundle")
    return write_manifest(folder, "mine", Bundle.load(folder).heads)


def with_answers(bundle, change):
    path = bundle.folder / bundle.heads[0].models["tflite"].answers
    np.save(path, change(np.load(path)))
    return write_manifest(bundle.folder, bundle.manifest.name, bundle.heads)


def said(findings, level):
    return " | ".join(finding.text for finding in findings if finding.level == level)


def test_another_machine_is_a_warning_and_undelegated_int8_is_too(capsys):
    assert main(["check", "--json"]) == 0
    findings = json.loads(capsys.readouterr().out)
    warnings = " ".join(finding["text"] for finding in findings if finding["level"] == "warning")
    assert ("is not a Raspberry Pi 3" in warnings) != probe("pi3").matches
    old_runtime = any("tflite-runtime" in finding["text"] for finding in findings)
    assert ("outside XNNPACK" in warnings and "ai-edge-litert" in warnings) == old_runtime


def test_on_the_board_under_voltage_fails_and_a_missing_cgroup_warns(tmp_path):
    root = firmware(plant(tmp_path, {**PI, "sys/fs/cgroup/cgroup.controllers": "cpu"}), 1)
    findings = check_unit(load_profile(), probe("pi3", root))
    assert [finding.exit_status for finding in findings if finding.exit_status] == [4]
    assert "under-voltage" in said(findings, "FAILED") and "cgroup_enable=memory" in said(findings, "warning")
    assert "600 MHz, 53.7 C, swap is off" in said(findings, "ok")


@pytest.mark.parametrize(
    "change, words",
    [
        (lambda answers: answers + 2, "fails its known answers"),
        (lambda answers: answers * np.nan, "not finite"),
        (lambda answers: answers + np.inf, "not finite"),
        (lambda answers: answers[:-1], "its answers are"),
    ],
)
def test_wrong_answers_fail_the_check_and_install_nothing(mine, models, capsys, change, words):
    with_answers(mine, change)
    assert main(["check", "--set", f"model={mine.folder}"]) == main(["install", str(mine.folder)]) == 2
    errors = capsys.readouterr().err.splitlines()
    assert len(errors) == 2 and all(words in line for line in errors)
    assert not models.exists()


def test_a_changed_file_fails_and_the_board_is_still_reported(mine, capsys):
    (mine.folder / mine.heads[0].models["tflite"].path).write_bytes(b"other")
    assert main(["check", "--set", f"model={mine.folder}"]) == 2
    output = capsys.readouterr().out
    assert "SHA-256" in output and "board:" in output


def test_a_plan_that_does_not_fit_exits_3(capsys):
    assert main(["check", "--set", "budgets.memory_mib=32"]) == 3
    assert "budgets.memory_mib" in capsys.readouterr().err


def test_the_stand_in_is_named_on_a_host_and_refused_on_the_board(tmp_path, capsys):
    if installed("tensorrt"):
        pytest.skip("this host has TensorRT")
    bundle = normalised_bundle(tmp_path / "bundle")
    profile = load_profile("xavier-mwir", [f"model={bundle.folder}"])
    findings = check_unit(profile, probe("xavier_nx", tmp_path))
    assert "onnx_runtime is its stand-in" in said(findings, "warning") and not said(findings, "FAILED")
    assert "not installed" in said(check_unit(profile, probe("xavier_nx", plant(tmp_path, XAVIER))), "FAILED")
    assert main(["install", str(bundle.folder), "--profile", "xavier-mwir"]) == 0
    assert "no engine is built" in capsys.readouterr().out
    assert main(["install", str(bundle.folder), "--profile", "xavier-mwir", "--backend", "tensorrt"]) == 2


@pytest.mark.parametrize("by_profile", [False, True])
def test_a_xavier_is_ready_once_install_has_built_its_engine(monkeypatch, tmp_path, by_profile):
    bundle, board = normalised_bundle(tmp_path / "bundle"), probe("xavier_nx", plant(tmp_path, XAVIER))
    (tmp_path / "unit.yaml").write_text("extends: xavier-mwir\nmodel: ./bundle\n")
    profile = load_profile(tmp_path / "unit.yaml")
    with fake_gpu_machine(monkeypatch) as gpu:
        assert "flightsw install" in said(check_unit(profile, board), "FAILED")
        gpu.fp16_is_faster = by_profile
        assert main(["install", f"--profile={tmp_path}/unit.yaml" if by_profile else str(bundle.folder)]) == 0
        findings = check_unit(profile, board)
    assert not said(findings, "FAILED") and f"{3 * by_profile} of 10 layers in FP16" in said(findings, "ok")
    assert ("came out as FP32" in said(findings, "warning")) != by_profile


def test_install_and_check_judge_the_engines_size(monkeypatch, tmp_path, capsys):
    bundle, board = normalised_bundle(tmp_path / "bundle"), probe("xavier_nx", plant(tmp_path, XAVIER))
    sets = [f"model={bundle.folder}", "budgets.engine_mib=0.001"]
    assert load_profile("xavier-mwir").budgets.engine_mib * 2**20 < 1e6
    with fake_gpu_machine(monkeypatch):
        assert main(["install", "--profile=xavier-mwir", *(f"--set={each}" for each in sets)]) == 3
        assert "budgets.engine_mib" in capsys.readouterr().err
        assert main(["install", "--profile=xavier-mwir", f"--set={sets[0]}"]) == 0
        findings = check_unit(load_profile("xavier-mwir", sets), board)
    assert [each.exit_status for each in findings if each.exit_status] == [3] and "engine is" in said(
        findings, "FAILED"
    )


def test_an_installed_bundle_is_found_by_name_and_needs_its_source_no_more(mine):
    assert main(["install", str(mine.folder / "bundle.json")]) == 0
    shutil.rmtree(mine.folder)
    assert Bundle.load(load_profile(sets=["model=mine"]).bundle_folder()).digest == mine.digest
    assert main(["check", "--set", "model=mine"]) == 0


def test_a_new_version_replaces_the_old_whole_or_not_at_all(mine, monkeypatch):
    place = install_bundle(mine, "tflite")
    first = place.resolve()
    heads = [dataclasses.replace(head, working_set_mib=0.1) for head in mine.heads]
    newer = write_manifest(mine.folder, "mine", heads)
    with monkeypatch.context() as full_disk:
        full_disk.setattr("os.fsync", lambda _: open("/dev/full", "wb", 0).write(b"x"))  # noqa: PTH123, SIM115
        assert main(["install", str(newer.folder)]) == 2
    assert Bundle.load(place).digest == mine.digest
    for source, expected in ((newer.folder, newer), (first, mine), (place, mine)):  # on, back, and onto itself
        assert main(["install", str(source)]) == 0
        assert Bundle.load(place).digest == expected.digest


def test_a_users_own_folder_is_left_alone(mine, models, capsys):
    plant(models, {"mine/notes.txt": "keep"})
    assert main(["install", str(mine.folder)]) == 2
    assert "move it away" in capsys.readouterr().err and (models / "mine/notes.txt").read_text() == "keep"


@pytest.mark.parametrize("name", ["../escape", ".engines", ""])
def test_a_bundles_name_cannot_lead_out_of_the_folder(mine, models, name):
    write_manifest(mine.folder, name, mine.heads)
    assert main(["install", str(mine.folder)]) == 2
    assert not models.exists() and not (models.parent / "escape").exists()


@pytest.mark.parametrize(
    "arguments", [[], ["nowhere"], [EMBERNET, "--backend", "tflit"], [EMBERNET, "--set", "backend=tflite"]]
)
def test_bad_usage_is_one_line(arguments, capsys):
    assert main(["install", *arguments]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
