import pytest
import yaml

from flightsw.base.errors import InputError
from ground_tools.cli.main import main
from ground_tools.mission.loading import EXAMPLES, load_scenario, scenario_profile
from ground_tools.simulate import simulate
from tests.support.orbits import OMM, omm_json


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("power.batery_wh=5", "unknown key 'power.batery_wh'; did you mean 'power.battery_wh'"),
        ("power.battery_wh=-1", "power: battery_wh must be 0 to"),
        ("power.battery_wh=null", "power.battery_wh is missing"),
        ("huors=3", "did you mean 'hours'"),
        ("hours=1000", "hours must be 0.01 to 312"),
        ("start=tomorrow", "start must be ISO 8601"),
        ("orbit.altitude_km=550000", "orbit: altitude_km must be 200 to 5,000"),
        ("orbit.file=absent.tle", "orbit.file names absent.tle, which does not exist"),
        ("stations.Kiruna.latitude=120", "stations.Kiruna: latitude must be -90 to 90"),
        ("stations.Kiruna=null", "stations must name"),
        ("stations.Kirunna=null", "has nothing to remove"),
        ("stations=[{name: a, latitude: 1, longitude: 2}, {name: a, latitude: 3, longitude: 4}]", "names 'a' twice"),
        ("imaging.duty_cycle=15", "duty_cycle must be"),
        ("imaging.pass_s=0.05", "imaging.pass_s gives 12 lines"),
        ("constellation.satellites=0", "constellation: satellites must be 1 to 1,000"),
        ("relay.delay_s=30", "relay.rate_bps is missing"),
        ("fires.cloud_share=30", "fires: cloud_share must be 0 to 1"),
        ("imaging.regions.a=[10, 50, 20, 40]", "south must be less than north"),
        ("imaging.regions.a={west: 1, east: 2}", "give west, south, east and north"),
        ("imaging.regions.a={wkt: POINT (1 2)}", "imaging.regions.a has no area"),
        ("imaging.regions.Yukon=[1, 2, 3, 4]", "'Yukon' names both a target and a region"),
        ("board=pi4", "unknown board 'pi4'"),
        ("budgets.memory=3", "budgets.memory"),
    ],
)
def test_a_bad_scenario_gets_exit_2_and_the_keys_name(tmp_path, capsys, setting, cause):
    assert main(["mission", "--out", str(tmp_path / "out"), "--set", "hours=1", "--set", setting]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not list(tmp_path.glob("out/*"))


def test_places_may_be_a_mapping_a_list_or_a_table_and_paths_follow_the_file(tmp_path):
    (tmp_path / "sat.json").write_text(omm_json(OMM))
    (tmp_path / "places.csv").write_text("Name;Lat;Lon;rate_bps\nTroll;-72,0;2,5;9600\n")
    place, scenarios = {"latitude": -72, "longitude": 2.5}, []
    for stations, targets in [
        ({"Troll": {**place, "rate_bps": 9600}}, {"Troll": place}),
        ([{"name": "Troll", **place, "rate_bps": 9600}], [{"name": "Troll", **place}]),
        ("places.csv", "places.csv"),
    ]:
        document = {"orbit": {"file": "sat.json"}, "stations": stations, "imaging": {"targets": targets}}
        (tmp_path / "mine.yaml").write_text(yaml.safe_dump(document))
        scenarios.append(load_scenario(tmp_path / "mine.yaml"))
    assert scenarios[0] == scenarios[1] == scenarios[2] and scenarios[0].orbit.file == str(tmp_path / "sat.json")


def test_set_switches_plans_and_reaches_the_profile_after_a_change_of_board():
    sets = ["imaging.duty_cycle=0.01", "budgets.memory_mib=900", "board=xavier_nx", "sensor.swath_km=60"]
    scenario = load_scenario(None, sets)
    profile = scenario_profile(scenario)
    assert not scenario.imaging.targets and profile.design_load.width == 2000
    assert (profile.board.name, profile.backend, profile.budgets.memory_mib) == ("xavier_nx", "tensorrt", 900)


@pytest.mark.parametrize("name", [[], *([name] for name in EXAMPLES)])
def test_the_printed_example_is_the_one_that_is_flown(tmp_path, capsys, name):
    assert main(["mission", "--example", *name]) == 0
    (tmp_path / "mine.yaml").write_text(capsys.readouterr().out)
    assert load_scenario(tmp_path / "mine.yaml") == load_scenario(*name)


def test_a_scenario_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "mine.yaml").write_text("format_version: 2")
    with pytest.raises(InputError, match="format version 2"):
        load_scenario(tmp_path / "mine.yaml")


def test_set_takes_a_thresholds_bare_name():
    by_name, in_full = (
        scenario_profile(load_scenario(None, ["profile=pi3-thermal", f"{key}=280"]))
        for key in ("fire_t4_k", "thresholds.fire_t4_k")
    )
    assert by_name == in_full != scenario_profile(load_scenario(None, ["profile=pi3-thermal"]))


def test_a_folder_of_recorded_passes_chooses_the_profile(tmp_path):
    for seed in (0, 1):
        simulate(tmp_path / f"{seed}.pass", "pi3-thermal", seed, lines=32, width=32)
    assert scenario_profile(load_scenario(None, ["profile=null", f"pool.recorded={tmp_path}"])).name == "pi3-thermal"
