import itertools

import pytest

from ground_tools.mission import mission, trade
from tests.support.browser import PHONE_WIDTH, clipped, open_page
from tests.support.legibility import smallest_text_px

pytestmark = pytest.mark.slow
SMALL = ["hours=18", "sensor.pixel_size_m=2000", "imaging.pass_s=10", "constellation={satellites: 2}", "relay=null"]
NEAR = "stations.Longyearbyen={latitude: 78.2, longitude: 15.6}"


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    """The battery runs flat, so the last passes' alerts stay on board."""
    out = tmp_path_factory.mktemp("flat")
    sets = [*SMALL, NEAR, "power.solar_w=0", "power.battery_wh=100", "power.reserve_share=0", "power.radio_w=20"]
    return mission("constellation", out, [*sets, "imaging.regions.South=[-180, -60, 180, -55]"]), out / "report.html"


def test_the_page_answers_for_its_design_energy_alerts_and_battery(flat):
    result, path = flat
    with open_page(path) as page:
        design = page.inner_text("#design")
        for fact in ("550 km", "2,000 m pixels", "400 km", "Svalbard at 1,000,000 bit/s", "power.solar_w=0", "ellipse"):
            assert fact in design
        energy = page.inner_text("#energy")
        assert result["simulated_hours"] > 18 and "in the 18 hours" in energy and f"{5 * 18}.0 Wh" in energy
        assert "Limited by solar array" in page.inner_text(".verdict")

        slowest = result["slowest_alert"]
        assert f"to {slowest['contact']['station']}, in the contact of" in page.inner_text("#slowest")
        page.click("#slowest a")
        assert page.is_visible("tr:target") and page.inner_text("tr:target td") == slowest["pass"]

        stuck = next(row for row in result["timeline"]["passes"] if row.get("undelivered_fire_pieces"))
        outcome = page.text_content(f"#s{stuck['satellite']}-{stuck['name'].split()[1]} .words")
        assert "never came down" in outcome and "nominal" not in outcome

        timeline = page.locator("details[open]").first
        assert timeline.locator(".span.flat").first.bounding_box()["width"] > 100
        drawn = timeline.locator(".span").evaluate_all("spans => spans.map(span => span.classList[1])")
        assert set(drawn) <= set(timeline.locator(".legend i").evaluate_all("keys => keys.map(key => key.className)"))


@pytest.mark.parametrize("width", [PHONE_WIDTH, 800, 1400])
def test_the_timeline_and_the_maps_labels_can_be_read(flat, width):
    with open_page(flat[1], width) as page:
        assert not clipped(page) and smallest_text_px(page) >= 12
        assert page.locator("details[open] .lane").first.bounding_box()["width"] > 0.75 * width
        for labels in ("#map span:visible", "details[open] .ticks small:visible"):
            boxes = [label.bounding_box() for label in page.locator(labels).all()]
            assert len(boxes) >= 3
            for a, b in itertools.combinations(boxes, 2):
                sides = (("x", "width"), ("y", "height"))
                assert any(a[at] + a[size] <= b[at] or b[at] + b[size] <= a[at] for at, size in sides)


def test_a_trade_draws_each_design_and_leads_to_its_page(tmp_path):
    trade("constellation", tmp_path, ["constellation.satellites=1,3", "name=<b>a,=b"], SMALL, workers=1)
    assert ",'=b," in (tmp_path / "trade.csv").read_text()
    with open_page(tmp_path / "report.html", PHONE_WIDTH) as page:
        assert not clipped(page) and smallest_text_px(page) >= 12 and page.locator(".plot path.line").count() == 4
        page.click("#designs a >> nth=2")
        assert page.inner_text("h1") == "<b>a" and "3 satellites" in page.inner_text("header")
