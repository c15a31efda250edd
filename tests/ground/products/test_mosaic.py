import json

import numpy as np
import pytest
import rasterio

from flightsw.executive.run_folder import GROUND_PRODUCTS
from flightsw.protocol import packets
from ground_tools.decode import decode_passes, receive
from ground_tools.products.folder import decode
from ground_tools.products.mosaic import mosaic
from ground_tools.replay import replay
from tests.support.flown import features, split
from tests.support.master_files import track, write_master_line

SHAPE = (160, 120)
#: Metres north and east of the first line's start, and the lines on which each burns. The second line is 600 m east.
FIRES = {"both": ((400, 300), (1, 2)), "outvoted": ((900, 300), (1,)), "seen once": ((1200, -400), (1,))}


def _position(longitude, north_m, east_m):
    return 36.4 + north_m / 111_195, longitude + east_m / 111_195 / np.cos(np.radians(36.4))


@pytest.fixture(scope="module", params=[(-112.1, False), (179.999, True)], ids=["day", "night over the antimeridian"])
def flight(request, tmp_path_factory):
    (longitude, night), folder = request.param, tmp_path_factory.mktemp("flight")
    rng = np.random.default_rng(0)
    for line, start, heading in ((1, (0, 0), 0), (2, (1590, 600), 180)):
        latitudes, longitudes = track(SHAPE, *_position(longitude, *start), heading_deg=heading)
        t4, t11 = (rng.normal(kelvin - 15 * night, 0.4, SHAPE) for kelvin in (302, 297))
        swir = rng.normal(0.02 if night else 3, 0.005, SHAPE)
        for place, lines in FIRES.values():
            y, x = _position(longitude, *place)
            burning = (np.hypot(latitudes - y, longitudes - x) < 0.0003) & (line in lines)
            t4[burning], t11[burning], swir[burning] = 480, 335, 40
        position = latitudes, (longitudes + 180) % 360 - 180
        write_master_line(
            folder / "in", t4, t11, swir, line=line, position=position, night=night, start_hours=19 + line / 4
        )
    return folder / "out", longitude, replay(folder / "in", folder / "out")


def _value_at(folder, latitude, longitude):
    with rasterio.open(folder / "detections.tif") as file:
        assert file.crs.to_epsg() == 4326 and file.res == (0.00025, 0.00025)
        return next(file.sample([(file.bounds.left + (longitude - file.bounds.left) % 360, latitude)]))[0]


def test_a_cell_seen_twice_needs_two_detections(flight):
    out, longitude, _ = flight
    values = {name: _value_at(out, *_position(longitude, *place)) for name, (place, _) in FIRES.items()}
    assert values == {"both": 1, "outvoted": 0, "seen once": 1}
    assert _value_at(out, *_position(longitude, -60, 0)) == 255
    with rasterio.open(out / "detections.tif") as file:
        assert (file.read(1)[8:-8, 8:-8] != 255).all(), "the grid has holes"


def test_every_line_keeps_its_alerts_with_position_and_power(flight):
    out, longitude, summary = flight
    alerts = [feature["properties"] for feature in features(out)]
    assert [alert["mosaic"] for alert in alerts] == ["kept", "outvoted", "kept", "kept"]
    for alert, name in zip(alerts, [*FIRES, "both"], strict=True):
        latitude, east = _position(longitude, *FIRES[name][0])
        assert (alert["latitude"], alert["longitude"] % 360) == pytest.approx((latitude, east % 360), abs=4e-4)
        assert alert["frp_mw"] > 0.1
    assert summary == json.loads((out / "summary.json").read_text())
    assert (summary["status"], summary["examined_fraction"], len(summary["lines"])) == ("nominal", 1, 2)
    assert summary["pixels"]["scar"] is None
    assert all((folder / name).exists() for folder in (out, *out.glob("passes/*")) for name in GROUND_PRODUCTS)


def test_the_downlink_alone_gives_the_same_mosaic(flight, tmp_path):
    decode(flight[0] / "downlink.bin", tmp_path, report=False)
    assert (tmp_path / "detections.tif").read_bytes() == (flight[0] / "detections.tif").read_bytes()


def test_a_line_whose_map_was_lost_outvotes_nothing(flight):
    stream = split((flight[0] / "downlink.bin").read_bytes())
    last_summary = max(index for index, (kind, _) in enumerate(stream) if kind is packets.SUMMARY)
    data = b"".join(packet for _, packet in stream[: last_summary + 1])
    assert {alert["mosaic"] for alert in mosaic(decode_passes(receive(data, "test"), "test")).alerts} == {"kept"}


def test_a_cloudy_goes_night_gives_no_alert_on_its_own_grid(data, tmp_path):
    assert replay(data / "mwir/goes17-meso-night", tmp_path)["cloud_fraction"] > 0.5
    assert features(tmp_path) == []
    with rasterio.open(tmp_path / "detections.tif") as file:
        assert "geos" in file.crs.to_proj4()
