import json

import numpy as np
import pytest
import shapely

from flightsw.base.errors import InputError
from flightsw.geolocation import latitude_longitude_deg
from ground_tools.mission.loading import load_scenario
from ground_tools.mission.overpasses import abeam, field_of_view_deg
from ground_tools.mission.plan import plan_imaging
from ground_tools.mission.regions import outline, points_within
from ground_tools.mission.sky import Sky

SQUARE = {"type": "Polygon", "coordinates": [[[10, 40], [20, 40], [20, 50], [10, 50], [10, 40]]]}
DRAWS = np.random.default_rng(0).random((4000, 3))


def shapes(regions):
    found = load_scenario("constellation", [f"imaging.regions={regions}"]).imaging.regions
    return {name: outline(region, name) for name, region in found.items()}


def feature(geometry, **properties):
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def test_a_region_is_the_same_as_a_box_or_in_any_form_of_geojson(tmp_path):
    high = {"type": "Polygon", "coordinates": [[[*point, 100] for point in SQUARE["coordinates"][0][::-1]]]}
    collection = {"type": "FeatureCollection", "features": [feature(SQUARE, NAME="a")]}
    forms = ["{a: [10, 40, 20, 50]}", "[{name: a, west: 10, south: 40, east: 20, north: 50}]"]
    for number, document in enumerate([SQUARE, high, feature(SQUARE), collection]):
        (path := tmp_path / f"{number}.geojson").write_text(json.dumps(document), "utf-8-sig")
        forms.append(f"{{a: {path}}}")
    assert all(shapes(form)["a"].equals(shapely.box(10, 40, 20, 50)) for form in [*forms, path])


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([], "holds no GeoJSON"),
        ({"type": "FeatureCollection", "features": []}, "holds no GeoJSON"),
        ({"features": [3]}, "feature 1 is not valid GeoJSON"),
        ({"type": "Point", "coordinates": [1, 2]}, "has no area"),
        (feature(None), "feature 1"),
        ({"type": "Polygon", "coordinates": [[[5e5, 4e6], [6e5, 4e6], [6e5, 5e6], [5e5, 4e6]]]}, "in degrees"),
        ({"type": "Polygon", "coordinates": [[[30, -120], [40, -120], [40, -110], [30, -120]]]}, "longitude before"),
    ],
)
def test_geojson_that_is_no_region_is_refused(tmp_path, document, cause):
    (tmp_path / "a.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=cause):
        shapes(tmp_path / "a.json")


def test_points_are_even_by_area_and_keep_out_of_holes():
    ring = shapely.box(0, 0, 40, 90) - shapely.box(10, 10, 30, 20)
    latitude, longitude = latitude_longitude_deg(points_within(ring, DRAWS))
    assert shapely.intersects_xy(ring, longitude, latitude).all()
    hole = (np.sin(np.radians(20)) - np.sin(np.radians(10))) / 2
    assert (latitude > 30).mean() == pytest.approx(0.5 / (1 - hole), abs=0.02)


@pytest.mark.parametrize("swath_km", [30, 2000])
@pytest.mark.parametrize("box", [[-20, -30, 40, 30], [150, -40, -150, 40], [-180, 75, 180, 90], [-180, -90, 180, 90]])
def test_the_sensor_is_on_whenever_its_swath_is_on_a_region_and_seldom_else(box, swath_km):
    scenario = load_scenario("constellation", ["hours=12", f"imaging.regions={{a: {box}}}"])
    sky = Sky.of(scenario, 1000)
    plan = plan_imaging(scenario.imaging, sky, 10, field_of_view_deg(sky, 1000 * swath_km))
    seen = abeam(sky, points_within(outline(scenario.imaging.regions["a"], "a"), DRAWS))
    times_s = seen.time_s[(np.abs(seen.roll_deg) <= plan.view_deg / 2) & (seen.time_s < sky.imaging_s)]
    needed, planned = set(times_s // 10 * 10), {one.start_s for one in plan.passes}
    assert needed and needed <= planned
    assert swath_km == 30 or len(needed) > 0.6 * len(planned)  # few of the points lie in a narrow swath
