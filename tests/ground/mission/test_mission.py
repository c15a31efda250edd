import csv
import json
import re
from datetime import datetime

import numpy as np
import pytest

from flightsw.config.loading import load_profile
from flightsw.config.payload import Payload
from ground_tools.cli.main import main
from ground_tools.decode import read_downlink
from ground_tools.mission import mission, trade
from ground_tools.mission.ground import Ground
from ground_tools.simulate import simulate
from tests.support.input_files import PLACE, distance_m, write_tiff
from tests.support.thermal_files import ground_k

TROLL = "stations.Troll={latitude: -72.0, longitude: 2.5}"


@pytest.fixture(scope="module")
def short_day(tmp_path_factory):
    """Settings for a few of the example's passes, made small."""
    recorded = simulate(tmp_path_factory.mktemp("pool") / "small.pass", lines=96, width=96)
    return ["start=2026-08-01T02:00Z", "hours=2.5", f"pool.recorded={recorded}", "imaging.slew_s=600"]


@pytest.fixture(scope="module")
def usual(short_day, tmp_path_factory):
    out = tmp_path_factory.mktemp("day")
    return mission(None, out, short_day), out


@pytest.fixture
def fly(short_day, tmp_path):
    return lambda *sets: balanced(mission(None, tmp_path / "out", [*short_day, *sets]))


def balanced(result):
    packets, energy = result["packets"], result["energy_wh"]
    assert packets["produced"] == packets["sent"] + packets["queued"] + packets["dropped"]
    assert packets["sent"] == packets["received"]
    if energy:
        given, taken = (("initial", "solar", "unmet"), ("used", "unused", "final"))
        assert energy["used_by"]["bus"] == pytest.approx(4 * result["hours"] * len(result["satellites"]))
        assert sum(map(energy.get, given)) == pytest.approx(sum(map(energy.get, taken)), abs=1e-5)
    assert result["passes"] + result["passes_skipped"] == len(result["timeline"]["passes"])
    return result


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_alerts_lie_at_their_targets_and_come_down_in_contacts(usual):
    result, out = usual
    assert balanced(result)["passes"] >= 4 and result["limited_by"] == "coverage" and not result["exit_status"]
    start_s, rows = datetime.fromisoformat(result["start"]).timestamp(), result["timeline"]["passes"]
    contacts, latencies_s = result["timeline"]["contacts"], []
    for row, decoded in zip(
        rows, sorted(read_downlink(out / "downlink.bin"), key=lambda one: one.start_s), strict=True
    ):
        fires = [alert for alert in decoded.alerts if alert.label == "fire"]
        assert decoded.name == row["name"] and len(fires) == row["fire_alerts"] > 0 and not decoded.missing_packets
        for alert in fires:
            reach_m = 3e3 if abs(row["roll_deg"]) < 45 else 10e3
            assert distance_m((alert.latitude, alert.longitude), (row["latitude"], row["longitude"])) < reach_m
            assert 200 < alert.uncertainty_m < 2000
            received_s = alert.acquired_s + alert.latency_s - start_s
            assert any(contact["start_s"] < received_s <= contact["end_s"] for contact in contacts)
            latencies_s.append(alert.latency_s)
    expected = np.percentile(latencies_s, [50, 90, 100], method="inverted_cdf")
    assert list(result["alert_latency_s"].values()) == pytest.approx(expected, abs=0.01)
    slowest = result["slowest_alert"]
    assert slowest["total_s"] == result["alert_latency_s"]["max"] and result["simulated_hours"] > result["hours"]
    assert slowest["contact"]["start_s"] < slowest["acquired_s"] + slowest["total_s"] <= slowest["contact"]["end_s"]
    assert [row["name"] for row in rows if 0 <= slowest["acquired_s"] - row["start_s"] < 1] == [slowest["pass"]]
    assert sum(result["alert_latency_parts_s"]["p90"].values()) == pytest.approx(expected[1], abs=0.01)
    written = json.loads((out / "alerts.geojson").read_text())["features"]
    assert len(written) == result["alerts"]["fire"] + result["alerts"]["scar"]
    assert json.loads((out / "incidents.geojson").read_text())["features"]


def test_a_mission_repeats_exactly_and_replaces_only_its_own_files(usual, fly, tmp_path):
    fly("hours=0.5", "pool.seed=1", "start=2026-08-01T03:00Z")
    (tmp_path / "out/mine.txt").write_text("mine")
    fly()
    (tmp_path / "out/mine.txt").unlink()
    assert contents(tmp_path / "out") == contents(usual[1])


def test_an_interrupted_mission_leaves_the_earlier_one_whole(fly, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    fly("hours=0.5")
    before = contents(tmp_path / "out")
    monkeypatch.setattr(Ground, "finish", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fly("hours=0.5", "name=another")
    assert contents(tmp_path / "out") == before


def test_a_users_file_is_never_replaced(tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    assert main(["mission", "--out", str(tmp_path), "--set", "hours=1"]) == 2
    assert "report.html" in capsys.readouterr().err and len(list(tmp_path.iterdir())) == 1


def test_a_second_station_lowers_latency(usual, fly):
    result = fly(TROLL)
    assert result["alerts"] == usual[0]["alerts"]
    assert result["alert_latency_s"]["p50"] < 0.7 * usual[0]["alert_latency_s"]["p50"]


def test_a_small_battery_skips_passes_and_says_so(usual, fly, tmp_path):
    result = fly("power.battery_wh=1")
    assert 0 < result["passes"] < usual[0]["passes"] and result["skipped_for"] == {"battery": result["passes_skipped"]}
    assert result["limited_by"] == "battery" and result["battery_min_wh"] == 0 < result["energy_wh"]["unmet"]
    assert "skipped for battery" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("battery_wh", [2, 500])
def test_an_array_that_is_too_small_is_the_limit_whatever_the_battery(fly, battery_wh):
    sets = ("hours=24", "pool.reuse=true", f"power.battery_wh={battery_wh}")
    result = fly(*sets, "power.solar_w=7")
    assert result["limited_by"] == "solar_array" and bool(result["passes_skipped"]) == (battery_wh < 500)
    needed_w = float(re.search(r"at least ([\d.]+) W", result["reason"])[1])
    assert fly(*sets, f"power.solar_w={1.1 * needed_w}")["limited_by"] != "solar_array"


def test_with_no_room_for_a_pass_nothing_is_claimed(fly):
    result = fly("storage_gib=0.0001", "power=null")
    assert (result["passes"], result["limited_by"], result["battery_min_wh"]) == (0, "storage", None)
    assert set(result["alert_latency_s"].values()) == {None}


def test_a_day_under_cloud_is_not_said_to_have_had_no_fire(fly, tmp_path):
    overcast = write_tiff(tmp_path / "a.tif", np.stack(ground_k(level_k=240)), ("t4", "t11"), **PLACE)
    sets = ("hours=0.1", "imaging.duty_cycle=0.01", "profile=pi3-thermal", "settings=null")
    result = fly(*sets, f"pool.recorded={overcast}")
    assert result["fires_alerted_share"] is result["ignition_to_alert_s"]["p50"] is result["revisit_s"]["mean"] is None
    assert result["passes_unexamined"] == result["passes"] > 0 and "No pass examined any ground" in result["reason"]


def test_alerts_that_never_come_down_leave_latency_unknown(fly):
    result = fly("stations.Kiruna.rate_bps=1", "budgets.spool_mib=0.004")
    assert result["alerts"]["undelivered_fire_pieces"] and result["alert_latency_s"]["max"] is None
    assert result["fires_alerted_share"] == 0 < result["fires"]["fates"]["not_delivered"]
    assert result["packets"]["dropped"] and result["limited_by"] in ("downlink", "contacts")


BACK_TO_BACK = ("imaging.duty_cycle=1", "hours=0.01", "source.line_rate_hz=13", "start=2026-08-01T00:00Z")


@pytest.fixture
def slow_costs(short_day, tmp_path):
    """A setting under which a pass takes about three times as long to process as to image."""
    payload = Payload.load(load_profile("pi3-landsat"), simulated=True)
    stage_ns = dict.fromkeys(payload.costs.stage_ns, 0) | {"supervisor": 2e9}
    entry = {
        "model_sha256": payload.bundle.digest,
        "backend": "tflite",
        "board": "pi3",
        "source": "estimated",
        "method": "a test",
    }
    entry |= {"stage_ns": stage_ns, "call_us": dict.fromkeys(payload.costs.call_us, 1)}
    (tmp_path / "costs.json").write_text(json.dumps({"format_version": 1, "entries": [entry]}))
    return f"costs={tmp_path / 'costs.json'}"


def test_processing_that_falls_behind_queues_and_then_fills_storage(fly, slow_costs):
    result = fly(*BACK_TO_BACK, slow_costs, "stations={under: {latitude: 0, longitude: -22.5}}")
    rows = result["timeline"]["passes"]
    assert result["passes"] == 4 and [row["began_s"] for row in rows[1:]] == [row["ended_s"] for row in rows[:-1]]
    assert rows[0]["duration_s"] == pytest.approx(96 / 13) and rows[-1]["began_s"] > rows[-1]["start_s"] + 20
    assert result["alert_latency_parts_s"]["max"]["queue"] > 20 and result["limited_by"] == "processing"
    assert fly(*BACK_TO_BACK, slow_costs, "storage_gib=0.0002")["limited_by"] == "storage"


@pytest.mark.parametrize(
    "case",
    [
        "thin link",
        *(pytest.param(case, marks=pytest.mark.slow) for case in ("usual", "small spool", "small battery", "behind")),
    ],
)
def test_reusing_a_passs_costs_gives_what_flying_every_pass_does(fly, usual, slow_costs, case):
    sets = {
        "thin link": ["stations.Kiruna.rate_bps=100"],
        "small spool": ["budgets.spool_mib=0.01"],
        "small battery": ["power.battery_wh=1"],
        "behind": [*BACK_TO_BACK, slow_costs, "stations={under: {latitude: 0, longitude: -22.5}}"],
    }.get(case, [])
    flown, reused = (fly(*sets, "alerts.glint_angle_deg=0", f"pool.reuse={reuse}") for reuse in ("false", "true"))
    if case in ("thin link", "small spool"):  # where a map does not come, only reuse knows which pieces are one scar
        del flown["alerts"]["scar"]
        assert reused["alerts"].pop("scar") <= usual[0]["alerts"]["scar"]
    for key in ("passes", "skipped_for", "limited_by", "contacts_missed", "alerts", "fires_alerted_share"):
        assert reused[key] == flown[key], key
    assert reused["budgets_broken"].keys() == flown["budgets_broken"].keys()
    assert reused["alert_latency_s"] == pytest.approx(flown["alert_latency_s"], rel=0.03)
    assert reused["energy_wh"]["used"] == pytest.approx(flown["energy_wh"]["used"], rel=1e-3)
    assert reused["spool_peak_mib"] == pytest.approx(flown["spool_peak_mib"], rel=0.15)


def test_the_relay_carries_alerts_and_leaves_the_rest_for_a_station(usual, fly):
    result, direct = fly("relay={rate_bps: 2400, delay_s: 30}"), usual[0]
    assert 30 < result["alert_latency_s"]["p50"] <= result["alert_latency_s"]["max"] < 45
    assert result["slowest_alert"]["contact"] is None and result["alerts"] == direct["alerts"]
    assert 0 < result["spool_peak_mib"] < direct["spool_peak_mib"] and not result["packets"]["queued"]
    assert 30 < result["fires"]["mean_parts_s"]["link"] < 45 < direct["fires"]["mean_parts_s"]["link"]
    assert result["energy_wh"]["used_by"]["radio"] > direct["energy_wh"]["used_by"]["radio"]
    assert fly("relay={rate_bps: 24, delay_s: 30}")["alert_latency_s"]["p50"] > 60


def test_each_satellite_has_its_own_battery_and_spool(fly):
    sets = ("power.battery_wh=3", "pool.reuse=true")
    alone, fleet = fly(*sets), fly(*sets, "constellation={satellites: 3, planes: 2}")
    assert fleet["satellites"][0] == alone["satellites"][0] != fleet["satellites"][1]
    assert fleet["passes"] == sum(one["passes"] for one in fleet["satellites"]) > alone["passes"]
    assert fleet["battery_min_wh"] == min(one["battery_min_wh"] for one in fleet["satellites"])


def test_a_trade_flies_every_combination_and_replaces_an_earlier_one(short_day, fly, tmp_path, capsys):
    out, sets = tmp_path / "trade", [f"--set={text}" for text in short_day]
    vary = ["--vary=constellation.satellites=1,2", "--vary=relay=null,{rate_bps: 2400, delay_s: 30}"]
    assert main(["mission", f"--out={out}", "--workers=1", *sets, *vary]) == 0
    with (out / "trade.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(row["constellation.satellites"], row["relay"] == "null") for row in rows] == [
        (count, direct) for count in "12" for direct in (True, False)
    ]
    alone = fly("constellation.satellites=2")
    assert float(rows[2]["fires_alerted_share"]) == alone["fires_alerted_share"] > float(rows[0]["fires_alerted_share"])
    assert json.loads((out / "designs/3/mission.json").read_text())["timeline"] == alone["timeline"]

    before = contents(out)
    assert main(["mission", f"--out={out}", *sets, "--vary=hours=1,-1"]) == 2 and contents(out) == before
    assert main(["mission", f"--out={out}", "--workers=1", *sets, "--vary=imaging.duty_cycle=0.001,1"]) == 2
    assert "Not flown: imaging.duty_cycle plans" in capsys.readouterr().out
    assert [path.name for path in (out / "designs").iterdir()] == ["1"]


@pytest.mark.slow
def test_a_trade_on_dask_equals_one_in_this_process(short_day, tmp_path):
    for workers in (1, 2):
        trade(None, tmp_path / str(workers), ["imaging.max_off_nadir_deg=0,45"], short_day, workers=workers)
    assert contents(tmp_path / "1") == contents(tmp_path / "2")


def test_names_stay_text_in_the_report(fly, tmp_path):
    fly("hours=0.5", "name=<script>a</script>", "stations={<b>s: {latitude: 60, longitude: 0}}")
    page = (tmp_path / "out/report.html").read_text()
    assert "<script" not in page and "<b>s" not in page and "&lt;b&gt;s" in page


@pytest.mark.slow
def test_the_example_day(tmp_path, capsys):
    assert main(["mission", "--out", str(tmp_path)]) == 0
    result = balanced(json.loads((tmp_path / "mission.json").read_text()))
    assert result["passes"] >= 30 and not result["passes_skipped"] and result["alert_latency_s"]["max"]
    assert result["ignition_to_alert_s"]["p50"] > result["alert_latency_s"]["p50"] and result["revisit_s"]["mean"]
    assert "Limited by coverage" in capsys.readouterr().out


@pytest.mark.slow
def test_in_the_example_constellation_only_the_relay_brings_alerts_down_in_ten_minutes(tmp_path):
    relayed, direct = (mission("constellation", tmp_path, sets) for sets in ([], ["relay=null"]))
    assert (len(relayed["satellites"]), relayed["sensor"]["pixel_size_m"], relayed["exit_status"]) == (9, 200, 0)
    assert relayed["alert_latency_s"]["max"] < 600 < direct["alert_latency_s"]["p50"]
    assert 600 < relayed["ignition_to_alert_s"]["p50"] < relayed["ignition_to_alert_s"]["p90"]
    assert all(place["revisit_s"]["mean"] < 86400 for place in relayed["places"].values())
