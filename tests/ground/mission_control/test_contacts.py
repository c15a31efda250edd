from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from sgp4.io import fix_checksum
from skyfield.api import load, wgs84

from flightsw.base.errors import InputError
from flightsw.config.contacts import read_contacts
from flightsw.config.hot_spots import read_hot_spots
from ground_tools.cli.main import main
from ground_tools.mission_control.contacts import Station, find_contacts, read_stations
from ground_tools.orbits.elements import read_satellite

#: An invented sun-synchronous orbit, with its epoch at noon on 13 September 2020.
LINES = [
    fix_checksum("1 99999U 20001A   20257.50000000  .00000050  00000-0  20000-4 0  999"),
    fix_checksum("2 99999  98.2000 326.0000 0001200  90.0000 270.0000 14.57100000 1000"),
]
TLE = "\n".join(["EMBER 1", *LINES, ""])
STATIONS = "name,latitude,longitude,altitude_m,min_elevation_deg\n=North,78.23,15.41,500,5\nSouth,-35.4,148.98,,10\n"
START = datetime(2020, 9, 13, 12, tzinfo=UTC)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def test_contacts_are_when_the_spacecraft_is_above_the_mask(write):
    satellite, station = read_satellite(write("tle", TLE)), Station("north", 78.23, 15.41)
    contacts = find_contacts(satellite, [station], START, hours=6)
    seconds = np.arange(0, 6 * 3600, 20)
    seen = (satellite - wgs84.latlon(78.23, 15.41)).at(load.timescale().utc(2020, 9, 13, 12, 0, seconds))
    moments = [START + timedelta(seconds=int(second)) for second in seconds]
    listed = np.array([any(c.start <= moment <= c.end for c in contacts) for moment in moments])
    elevation = seen.altaz()[0].degrees
    assert len(contacts) >= 3 and np.all((listed == (elevation > 5)) | (abs(elevation - 5) < 0.1))
    middle = contacts[1].start + timedelta(seconds=100)
    assert find_contacts(satellite, [station], middle, hours=1)[0][:2] == (
        middle,
        pytest.approx(contacts[1].end, abs=timedelta(seconds=1)),
    )
    assert [c[:2] for c in find_contacts(satellite, [station], middle, 1 / 60)] == [
        (middle, middle + timedelta(minutes=1))
    ]


def test_the_unit_reads_the_table(write, tmp_path):
    arguments = ["contacts", str(write("tle", TLE)), str(write("stations", STATIONS)), "--out"]
    assert main([*arguments, str(tmp_path / "contacts.csv")]) == main([*arguments, str(tmp_path / "contacts.csv")]) == 0
    table = read_contacts(tmp_path / "contacts.csv")
    assert len(table) > 14 and all(0 < end - start < 900 for start, end in table)
    assert ",'=North," in (tmp_path / "contacts.csv").read_text()
    assert main([*arguments, str(tmp_path / "stations")]) == 2
    assert (tmp_path / "stations").read_text() == STATIONS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TLE.replace("98.2000", "98.3000"), "checksum"),
        (TLE.replace("  ", " "), "69 ASCII characters"),
        (fix_checksum(LINES[0].replace("257.5000", "25795000")) + "\n" + LINES[1], "no date"),
        (LINES[0], "no two-line elements"),
        (TLE + "\n".join(fix_checksum(line.replace("99999", "99998")) for line in LINES), "--satellite"),
    ],
)
def test_bad_elements_are_refused(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read_satellite(write("tle", text))


def test_old_elements_are_refused(write):
    with pytest.raises(InputError, match="days from the elements' epoch, 2020-09-13"):
        find_contacts(read_satellite(write("tle", TLE), "ember 1"), [Station("a", 0, 0)], START + timedelta(weeks=3))


def test_tables_as_spreadsheets_save_them(write):
    saved = "\ufeffOur stations\r\n\r\nStation;Lat (deg);Lon (deg);Altitude (m)\r\nKiruna;67,857;20,964;402\r\n;;;\r\n"
    assert read_stations(str(write("stations", saved))) == [Station("Kiruna", 67.857, 20.964, 402)]
    assert read_hot_spots(write("spots", "LAT\tLON\tRadius (m)\n\u221212.5\t130.25\t800\n")) == [(-12.5, 130.25, 800)]


@pytest.mark.parametrize(
    ("column", "rate"), [("rate_bps", 9600), ("rate_kbps", 9.6), ("Data rate (kbit/s)", 9.6), ("Downlink Mbps", 0.0096)]
)
def test_rates_in_any_multiple_and_names_that_look_like_comments(write, column, rate):
    text = f'name,lat,lon,{column}\n"#1 North",78,15,{rate}\n# 5" dish,1,2\n"# closed, for now",,,\n"A\n#2",1,2,\n'
    expected = [Station("#1 North", 78, 15, rate_bps=9600), Station("A #2", 1, 2)]
    assert read_stations(write("stations", text)) == expected
    contacts = write("contacts", f"start,end,{column}\n2020-09-13T12:00Z,2020-09-13T12:10Z,{rate}\n")
    assert read_contacts(contacts)[0][2] == 9600


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_stations, "lat,lon,rate\n1,2,3\n", "if 'rate' means rate_bps"),
        (read_stations, "lat,lon,rate (kBps)\n1,2,3\n", "means rate_bps"),
        (read_stations, "name,lat,lon\n#1 North,2,3\n", "line 2 starts with #"),
        (read_hot_spots, "lat,lon,radius_km\n1,2,3\n", "radius_km"),
        (read_stations, "lat,lon,altitude (ft)\n1,2,3\n", "altitude"),
        (read_hot_spots, "lat;lon;radius_m\n1,5;2,5;1.500\n", "thousands or decimals"),
        (read_hot_spots, "name,lat,lon\nKiln,1,2\nTotal,1,2\n", "line 3 looks like a row of totals"),
        (read_stations, "lat,lon\n120,30\n", "line 2: latitude"),
        (read_contacts, "start,end\n01/02/2024 10:00,01/02/2024 10:10\n", "line 2: start must be like"),
    ],
)
def test_what_could_be_misread_is_refused(write, read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(write("table.csv", text))
