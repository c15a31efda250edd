import csv
import json
import logging
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import LocalCluster

from flightsw.base.errors import InputError
from flightsw.config.options import RunOptions
from ground_tools.campaign import campaign, read_input_list
from ground_tools.campaign.jobs import plan_jobs
from ground_tools.campaign.results import run_job
from ground_tools.cli.main import main
from ground_tools.ingest import IngestOptions
from ground_tools.replay import replay
from tests.support.input_files import OPTICAL, PLACE, write_tiff
from tests.support.thermal_files import ground_k

#: Real products of each kind, with what their files do not say for themselves. One has no images.
REAL_OPTIONS = """
inputs:
  - {path: "data/landsat/[!fp]*"}
  - {path: "data/mwir/[gs]*"}
  - {path: data/mwir/viirs-shishaldin/I04_20190720_235400_shis.tif}
  - {path: data/sentinel2/metadata-only}
  - {path: data/landsat/elkton, sun_elevation_deg: 60}
  - {path: data/optical/amazon/*.tif, bands: [blue, green, red, nir, swir1, swir2], scale: 0.0001, offset: 0}
  - path: data/optical/eurosat/*.tif
    bands: ["-", blue, green, red, "-", "-", "-", nir, "-", "-", swir1, swir2, "-"]
    scale: 0.0001
    offset: 0
"""


def write_scene(path, fire_pixels=4):
    planes = np.random.default_rng(0).uniform(0.08, 0.1, (6, 40, 40)).astype(np.float32)
    planes[3] += 0.1
    planes[4:, 20, 20 : 20 + fire_pixels] = [[0.5], [1.2]]
    path.parent.mkdir(exist_ok=True)
    return write_tiff(path, planes, OPTICAL)


def test_a_local_campaign_survives_a_bad_input_and_resumes(tmp_path, capsys):
    good = write_scene(tmp_path / "scenes" / "=1+1.tif")
    bad = good.with_name("cut.tif")
    bad.write_bytes(good.read_bytes()[:3000])
    command = ["campaign", str(good.parent), "--out", str(tmp_path / "study"), "--workers", "1"]
    command += ["--profile", "pi3-landsat", "--profile", "xavier-mwir"]

    assert main(command) == 2
    with (tmp_path / "study/campaign.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["status"] for row in rows] == ["nominal", "refused", "refused", "refused"]
    assert rows[0]["input"] == "'=1+1.tif" and rows[0]["fire_alerts"] == "1"
    (incident,) = json.loads((tmp_path / "study/incidents.geojson").read_text())["features"]
    assert incident["properties"]["class"] == "fire" and rows[0]["unconfirmed_alerts"] == "0"
    assert "missing mwir" in rows[1]["note"] and "truncated" in rows[2]["note"]

    bad.unlink()
    downlink = tmp_path / "study" / rows[0]["folder"] / "downlink.bin"
    written_ns = downlink.stat().st_mtime_ns
    assert main(command[:-2]) == 0 and "1 from earlier runs" in capsys.readouterr().out
    assert downlink.stat().st_mtime_ns == written_ns


def test_a_changed_input_profile_or_setting_makes_a_run_stale(tmp_path):
    scene, profile = write_scene(tmp_path / "a.tif"), tmp_path / "mine.yaml"

    def identity(text="extends: pi3-landsat", sets=(), **options):
        profile.write_text(text)
        (job,) = plan_jobs({scene: IngestOptions(**options)}, tmp_path / "out", [str(profile)], RunOptions(sets=sets))
        return job.identity

    seen = [identity(), identity("extends: pi3-tinyfirenet"), identity(sets=["budgets.memory_mib=80"])]
    seen.append(identity(sun_elevation_deg=40))
    assert identity() == seen[0]
    write_scene(scene, 5)
    assert len({*seen, identity()}) == 5


def test_mistakes_are_refused_before_anything_runs(tmp_path):
    scene, table = write_scene(tmp_path / "scenes" / "a.tif"), tmp_path / "campaign.csv"
    table.write_text("mine")
    with pytest.raises(InputError, match="did you mean 'pi3-landsat'"):
        campaign([scene], tmp_path / "out", ["pi3-lansat"])
    with pytest.raises(InputError, match="not from an earlier campaign"):
        campaign([scene], tmp_path)
    assert table.read_text() == "mine" and not (tmp_path / "out").exists()


def kill_a_worker_in_mid_run(cluster, out, running):
    """Waits for a flight to be under way. Returns the process that it killed, which is one of this cluster's."""
    while not running.done():
        busy = [worker.name for worker in list(cluster.scheduler.workers.values()) if worker.processing]
        if (
            len(busy) == 2
            and len(list(out.glob("runs/*/*/summary.json"))) >= 2
            and any(out.glob("runs/*/*/.input.pass"))
        ):
            process = cluster.workers[busy[0]].pid
            os.kill(process, signal.SIGKILL)
            return process
        time.sleep(0.05)


@pytest.mark.slow
def test_real_data_with_a_worker_killed_equals_the_single_runs(data, tmp_path):
    (tmp_path / "data").symlink_to(data)
    (tmp_path / "inputs.yaml").write_text(REAL_OPTIONS)
    inputs, out = read_input_list(tmp_path / "inputs.yaml"), tmp_path / "study"
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, threads_per_worker=1, **private) as cluster, ThreadPoolExecutor(1) as pool:
        running = pool.submit(campaign, inputs, out, scheduler=cluster.scheduler_address)
        assert kill_a_worker_in_mid_run(cluster, out, running)
        rows = running.result().rows

    assert [("metadata-only" in row.input, row.status) for row in rows if not row.flown] == [(True, "refused")]
    for row, job in zip(rows, plan_jobs(inputs, out, (), RunOptions()), strict=True):
        single = tmp_path / "single"
        if row.flown:
            assert replay(job.source, single, None, job.ingest_options, report=False)["status"] == row.status
            for name in ("downlink.bin", "alerts.geojson", "detections.tif"):
                assert (single / name).read_bytes() == (out / row.folder / name).read_bytes(), row.input
        else:
            with pytest.raises(InputError):
                replay(job.source, single, None, job.ingest_options, report=False)


def test_a_run_under_full_cloud_says_why_it_counts_no_fire(tmp_path):
    overcast = write_tiff(tmp_path / "a.tif", np.stack(ground_k(level_k=240)), ("t4", "t11"), **PLACE)
    (job,) = plan_jobs({overcast: IngestOptions()}, tmp_path / "study", [], RunOptions())
    row = run_job(job, report=False)
    assert (row.fire_alerts, row.cloud_fraction, row.note) == (0, 1, "no ground was examined")


@pytest.mark.parametrize(("content", "cause"), [(b"", "is empty"), (b"FS", "is not supported")])
def test_an_empty_or_damaged_pass_in_a_folder_gets_a_row(tmp_path, content, cause):
    scenes = write_scene(tmp_path / "scenes" / "a.tif").parent
    (scenes / "later").mkdir()
    for name in ("b.pass", "later/c.PASS", ".hidden.pass"):
        (scenes / name).write_bytes(content)
    _, *jobs = plan_jobs({scenes: IngestOptions()}, tmp_path / "study", [], RunOptions())
    rows = [run_job(job, report=False) for job in jobs]
    assert [(row.input, row.status) for row in rows] == [("b.pass", "refused"), ("later/c.PASS", "refused")]
    assert all(cause in row.note for row in rows)
