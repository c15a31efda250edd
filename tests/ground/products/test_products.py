import csv
import json
import shutil
import subprocess

import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Transformer
from rasterio.transform import GCPTransformer

from flightsw.bands import KELVIN, RADIANCE, planck_radiance
from flightsw.base.errors import InputError
from flightsw.executive.run_folder import held_folder
from flightsw.geolocation import TiePoints
from flightsw.protocol import ccsds, packets
from ground_tools.cli.main import main
from ground_tools.decode import decode_passes, receive
from ground_tools.products.chart import Chart
from ground_tools.products.folder import decode, write_passes
from tests.support.flown import burning_run, decoded, detections, features, fly, make_packet, split
from tests.support.made_passes import MadePass, write_downlinks
from tests.support.synthetic import SWIR2, landscape

NAME = '=HYPERLINK("x")</script><img src=x onerror=alert(1)>'
FIRES = [(20, 10), (70, 90)]
needs_gdal = pytest.mark.skipif(not shutil.which("ogrinfo"), reason="needs gdal-bin")


def _fly_over(tmp_path_factory, crs, transform, swath):
    """Two fires on a 100 x 100 grid. Returns the products' folder and the fires' longitudes and latitudes."""
    to_degrees, affine = Transformer.from_crs(crs, 4326, always_xy=True), rasterio.Affine(*transform)
    longitude, latitude = to_degrees.transform(*(affine * np.meshgrid(*[np.arange(0, 101, 10) + 0.5] * 2)))
    header = {"ties": TiePoints.from_degrees(10, 10, latitude=latitude, longitude=longitude), "name": NAME}
    counts = landscape(100, 100)
    counts[(SWIR2, *zip(*FIRES, strict=True))] = 9000
    folder = fly(tmp_path_factory, counts, header=header | ({} if swath else {"crs": crs, "transform": transform}))
    decode(folder / "downlink.bin", folder)
    return folder, [to_degrees.transform(*(affine * (column + 0.5, line + 0.5))) for line, column in FIRES]


@pytest.fixture(scope="module", params=["grid", "swath", "polar swath"])
def antimeridian(request, tmp_path_factory):
    if request.param == "polar swath":
        return _fly_over(tmp_path_factory, "EPSG:3995", (300, 0, -15_000, 0, -300, 14_000), swath=True)
    return _fly_over(tmp_path_factory, "EPSG:32760", (30, 0, 818_000, 0, -30, 8_120_000), request.param == "swath")


def test_alerts_and_map_agree_across_the_antimeridian(antimeridian):
    folder, expected = antimeridian
    points = [feature["geometry"]["coordinates"] for feature in features(folder)]
    assert points[0][0] * points[1][0] < 0
    np.testing.assert_allclose(points, expected, atol=1e-3)
    with rasterio.open(folder / "detections.tif") as file:
        assert (file.dtypes, file.shape, file.nodata) == (("uint8",), (100, 100), 255)
        gcps, crs = file.gcps
        x, y = (GCPTransformer(gcps) if gcps else file).xy(*zip(*FIRES, strict=True))
        longitude, latitude = Transformer.from_crs(crs or file.crs, 4326, always_xy=True).transform(x, y)
    np.testing.assert_allclose(np.c_[(np.array(longitude) + 180) % 360 - 180, latitude], points, atol=1e-3)


@pytest.mark.slow
@needs_gdal
def test_gdal_finds_fire_on_the_map_under_each_alert(antimeridian, tmp_path):
    def gdal(*command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    folder, expected = antimeridian
    listing = gdal("ogrinfo", "-al", "-q", folder / "alerts.geojson")
    points = [line.strip(" POINT()").split() for line in listing.splitlines() if line.startswith("  POINT")]
    np.testing.assert_allclose(np.array(points, float), expected, atol=1e-3)
    assert json.loads(gdal("gdalinfo", "-json", folder / "detections.tif"))["size"] == [100, 100]
    gdal("gdalwarp", "-ts", "400", "400", folder / "detections.tif", tmp_path / "warped.tif")
    with rasterio.open(tmp_path / "warped.tif") as file:
        past_180 = file.crs.is_geographic
    for longitude, latitude in points:
        longitude = str(float(longitude) % 360) if past_180 else longitude
        assert gdal("gdallocationinfo", "-valonly", "-wgs84", tmp_path / "warped.tif", longitude, latitude) == "1\n"


def test_a_name_stays_text_everywhere(antimeridian):
    folder, _ = antimeridian
    first = next(csv.DictReader((folder / "alerts.csv").open(encoding="utf-8")))
    assert first["pass"] == "'" + NAME
    assert (first["acq_date"], first["acq_time"], first["frp"]) == ("2020-09-13", "1226", "")
    assert features(folder)[0]["properties"]["pass"] == NAME
    assert "<img" not in (folder / "report.html").read_text()


def test_a_projection_is_never_taken_for_a_file():
    text = list(b"/some/file.wkt")
    packet = make_packet(packets.TEXT, [(byte,) for byte in text], subject=packets.Subject.CRS, total=len(text))
    assert Chart.of_pass(decoded(packet)).crs is None


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_decoding_again_leaves_nothing_of_the_earlier_passes(tmp_path_factory, tmp_path):
    one = (burning_run(tmp_path_factory) / "downlink.bin").read_bytes()
    other = (fly(tmp_path_factory, landscape(70, 40, fires=5)) / "downlink.bin").read_bytes()
    (tmp_path / "downlink.bin").write_bytes(one + other)
    passes = decode(tmp_path / "downlink.bin", tmp_path)
    assert len(features(tmp_path)) == sum(len(each.alerts) for each in passes)
    assert sorted(detections(folder).shape for folder in (tmp_path / "passes").iterdir()) == [(70, 40), (400, 150)]
    note = next((tmp_path / "passes").iterdir()) / "notes.txt"
    note.write_text("mine")
    (tmp_path / "downlink.bin").write_bytes(one)
    decode(tmp_path / "downlink.bin", tmp_path)
    assert [path for path in (tmp_path / "passes").rglob("*") if path.is_file()] == [note]
    assert not (tmp_path / ".flightsw-run").exists(), "a later run must not take the user's downlink for its own"


def test_decode_refuses_what_would_lose_or_mix_files(tmp_path_factory, tmp_path, capsys):
    downlink = burning_run(tmp_path_factory) / "downlink.bin"
    (tmp_path / "alerts.csv").write_text("mine")
    other_run = fly(tmp_path_factory, landscape(20, 20))
    cases = {"not from an earlier run": (downlink, tmp_path), "another run": (downlink, other_run)}
    cases["no intact packet"] = (tmp_path / "alerts.csv", tmp_path / "out")
    for cause, (source, out) in cases.items():
        assert main(["decode", str(source), "--out", str(out)]) == 2
        assert cause in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_nonsense_under_a_sound_checksum_gives_products_or_a_refusal(tmp_path_factory, seed):
    rng, stream = np.random.default_rng(seed), []
    for kind, packet in split((burning_run(tmp_path_factory) / "downlink.bin").read_bytes()):
        old = ccsds.decode(packet)
        body, first = bytearray(old.body), 13 + 6 * (kind is packets.DESCRIPTION)
        for at in rng.integers(first, len(body), 3) if rng.random() < 0.5 else ():
            body[at] = rng.choice([0, 0x7F, 0x80, 0xFF, rng.integers(256)])
        stream.append(ccsds.encode(*old[:5], bytes(body)))
    out, reception = tmp_path_factory.mktemp("nonsense"), receive(b"".join(stream), "test")
    try:
        write_passes(out, decode_passes(reception, "test"), reception, report=True)
    except InputError as error:
        assert "limit" in str(error)
    else:
        assert len(features(out)) > 10


def _rows(tmp_path, made):
    decode(write_downlinks(tmp_path, [made])[0], tmp_path / "out", report=False)
    return list(csv.DictReader((tmp_path / "out/alerts.csv").read_text().splitlines()))


def test_the_csv_gives_tiers_in_the_words_of_firms_and_each_alert_its_own_pixel_size(tmp_path):
    made = (
        MadePass().fire(10, 10, flags=packets.AlertFlag.SATURATED, confidence=0).fire(30, 10, 2, 2, footprint_m2=16e6)
    )
    rows = _rows(tmp_path, made.fire(50, 10, tier=packets.Tier.POSSIBLE))
    assert [(row["confidence"], row["tier"], row["score"]) for row in rows] == [
        ("high", "likely", "0"),
        ("nominal", "likely", "90"),
        ("low", "possible", "90"),
    ]
    assert [(row["scan"], row["area_ha"]) for row in rows[:2]] == [("0.111", "1.2321"), ("2.0", "1600.0")]


@pytest.mark.parametrize(
    ("labels", "peak", "kelvin"),
    [
        ({}, 400, "400.0"),
        ({"mwir_unit": KELVIN}, 400, "400.0"),
        ({"mwir_unit": RADIANCE, "mwir_wavelength_um": "3.74"}, float(planck_radiance(400, 3.74)), "400.0"),
        ({"mwir_unit": RADIANCE}, 9, ""),
        ({"mwir_unit": "counts"}, 400, ""),
    ],
)
def test_bright_ti4_is_given_wherever_the_input_can_give_kelvin(tmp_path, labels, peak, kelvin):
    made = MadePass().text(packets.Subject.LABELS, json.dumps(labels)).fire(10, 10, peak_mwir=peak)
    assert _rows(tmp_path, made)[0]["bright_ti4"] == kelvin


def test_decode_stays_out_of_a_folder_that_a_run_holds(tmp_path):
    (downlink,) = write_downlinks(tmp_path, [MadePass()])
    with held_folder(tmp_path / "out"), pytest.raises(InputError, match="in use"):
        decode(downlink, tmp_path / "out")
