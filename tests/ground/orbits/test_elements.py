import json

import pytest

from flightsw.base.errors import InputError
from ground_tools.cli.main import main
from ground_tools.orbits.elements import read_satellite
from tests.support.orbits import OMM, TLE, omm_csv, omm_json, omm_xml

OTHER = {**OMM, "OBJECT_NAME": "OTHER", "NORAD_CAT_ID": 799_500_001, "MEAN_ANOMALY": 10}
FORMS = {
    "two lines": TLE,
    "csv": omm_csv(OMM),
    "csv from a spreadsheet": "\ufeff" + omm_csv(OMM, delimiter=";").replace(".", ","),
    "csv of several": omm_csv(OTHER, OMM),
    "json": omm_json(OMM, OTHER),
    "json of text": json.dumps({key: str(value) for key, value in OMM.items()}),
    "xml": omm_xml(OTHER, OMM),
    "xml with a namespace": omm_xml(OMM, namespace="urn:ccsds:schema:ndmxml"),
    "a day of the year": omm_json({**OMM, "EPOCH": "2020-257T12:00:00Z"}),
    "an older set too": omm_json(OMM, {**OMM, "EPOCH": "2020-09-01T00:00:00"}),
}


@pytest.fixture
def contacts(tmp_path, capsys):
    def contacts(text, satellite):
        (tmp_path / "orbit").write_text(text, encoding="utf-8")
        (tmp_path / "stations").write_text("latitude,longitude\n67.9,21.1\n")
        files = [str(tmp_path / name) for name in ("orbit", "stations")]
        assert main(["contacts", *files, "--hours", "6", "--satellite", satellite]) == 0
        return capsys.readouterr().out

    return contacts


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_contacts(contacts, form):
    expected = contacts(TLE, "A0123")
    assert expected.count("\n") > 2
    assert contacts(FORMS[form], "100123") == contacts(FORMS[form], "ember 1") == expected


def test_of_a_history_the_set_nearest_in_time_is_used(tmp_path, capsys):
    history = [{**OMM, "EPOCH": f"2020-{month:02}-13T12:00:00"} for month in (12, 3, 9, 10)]
    (tmp_path / "history").write_text(omm_csv(*history))
    (tmp_path / "one").write_text(omm_csv(OMM))
    (tmp_path / "stations").write_text("latitude,longitude\n67.9,21.1\n")
    assert read_satellite(tmp_path / "history").epoch.utc.month == 12
    tables = []
    for name in ("history", "one"):
        assert main(["contacts", str(tmp_path / name), str(tmp_path / "stations"), "--start", "2020-09-12T00:00Z"]) == 0
        tables.append(capsys.readouterr().out)
    assert tables[0] == tables[1] and tables[0].count("\n") > 2


def test_a_number_too_large_for_two_lines_is_read(tmp_path):
    (tmp_path / "orbit").write_text(omm_csv(OMM, OTHER))
    assert read_satellite(tmp_path / "orbit", "799500001").name == "OTHER"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (omm_csv(OMM, OTHER), "--satellite"),
        (omm_json({**OMM, "MEAN_MOTION": None}), "has no MEAN_MOTION"),
        (omm_json({**OMM, "ECCENTRICITY": 1.2}), "eccentricity must be"),
        (omm_json({**OMM, "MEAN_MOTION": 19}), "describe no orbit"),
        (omm_json({**OMM, "EPOCH": "13/09/2020"}), "epoch must be like"),
        (omm_json({**OMM, "MEAN_ELEMENT_THEORY": "DSST"}), "MEAN_ELEMENT_THEORY must be SGP4"),
        (omm_json({**OMM, "EPHEMERIS_TYPE": 4}), "SGP4-XP"),
        ("[1, 2]", "an OMM's keys"),
        ("[]", "no OMM"),
        (omm_xml(OMM)[:-9], "not valid XML"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "DOCTYPE"),
        ("CCSDS_OMM_VERS = 2.0\nMEAN_MOTION = 15", "KVN"),
    ],
)
def test_a_faulty_omm_is_refused_by_name(tmp_path, text, cause):
    (tmp_path / "orbit").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_satellite(tmp_path / "orbit")
