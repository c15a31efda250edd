from datetime import UTC, datetime

import numpy as np
import pytest

from flightsw.bands import Band
from flightsw.base.errors import InputError
from flightsw.geolocation import TiePoints
from flightsw.passfile import PassHeader
from ground_tools.evaluate import firms
from ground_tools.evaluate.metrics import Counts

START_S = datetime(2024, 8, 5, 9, 5, tzinfo=UTC).timestamp()
HEADER = "latitude,longitude,brightness,acq_date,acq_time\n"
#: Pixels of 0.001 degree (111 m), from the equator southwards and across the antimeridian.
TIES = TiePoints.from_degrees(1000, 1000, latitude=[[0, 0], [-1, -1]], longitude=[[179.5, -179.5]] * 2)
PASS = PassHeader("test", 1000, 1000, (Band("mwir"),), start_time_s=START_S)


def read(tmp_path, text):
    (tmp_path / "fires.csv").write_text(text, encoding="utf-8", newline="")
    return firms.read_firms(tmp_path / "fires.csv")


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "-0.1,179.6,330,2024-08-05,0905\n",
        HEADER + "-0.1,179.6,330,2024-08-05,905\n,,,,\n\n",
        "\ufeffFires\r\n\r\nACQ_TIME;Acq_Date;Longitude;Latitude\r\n09:05;2024/8/5;179,6;-0,1\r\n",
    ],
)
def test_a_file_reads_the_same_however_a_spreadsheet_saved_it(tmp_path, text):
    reference = read(tmp_path, text)
    assert reference.times_s.tolist() == [START_S]
    assert reference.places_m[0] == pytest.approx([-6370844, 44478, -11120], abs=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lat,lon\n1,2\n", "no header row"),
        (HEADER + "-0.1,179.6,330,05/08/2024,0905\n", "line 2.*YYYY-MM-DD"),
        (HEADER + "-0.1,179.6,330,2024-08-05,\n", "line 2.*HHMM"),
        (HEADER + "\n179.6,-0.1,330,2024-08-05,0905\n", "line 3: latitude"),
        (HEADER + "-0.1,179.6\n", "too few"),
    ],
)
def test_a_bad_file_is_refused_by_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_events_match_within_800_m_and_ten_minutes(tmp_path):
    detections = np.zeros((1000, 1000), np.uint8)
    detections[100, 499:502] = detections[300, 300] = detections[500, 700] = 1
    detections[900:] = 255
    rows = [
        (-0.107, 180, "0914"),  # 778 m from the first fire
        (-0.112, -180, "0914"),  # the same FIRMS event
        (-0.308, 179.8, "0905"),  # 890 m from the second
        (-0.5, -179.8, "0916"),  # on the third, too late
        (-0.95, 179.8, "0905"),  # under cloud
        (0.002, 179.8, "0905"),  # two pixels outside
        (0.3, 0.2, "0905"),  # on the far side of the Earth
    ]
    reference = read(tmp_path, HEADER + "".join(f"{a},{b},330,2024-08-05,{time}\n" for a, b, time in rows))
    expected = firms.Match(Counts(reported=3, correct=1, true=3, found=1), other_time=1, elsewhere=2, not_examined=1)
    assert firms.match(detections, PASS, TIES, reference) == expected


def test_no_rows_and_no_fire_match_nothing(tmp_path):
    assert firms.match(np.zeros((1000, 1000), np.uint8), PASS, TIES, read(tmp_path, HEADER)).events == Counts()


def test_a_pass_with_no_position_is_refused(tmp_path):
    with pytest.raises(InputError, match="no position"):
        firms.match(np.zeros((1000, 1000), np.uint8), PASS, None, read(tmp_path, HEADER))
