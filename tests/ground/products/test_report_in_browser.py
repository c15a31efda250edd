"""The report, used with a real pointer and keyboard."""

import io

import numpy as np
import pytest
from PIL import Image

from flightsw.protocol.packets import AlertFlag, Ground, Tier
from ground_tools.products.folder import decode
from ground_tools.products.report import layers
from ground_tools.replay import replay
from tests.support.browser import PHONE_WIDTH, clipped, open_page
from tests.support.flown import tiny_bundle
from tests.support.made_passes import MadePass, write_downlinks
from tests.support.synthetic import SWIR2, landscape, options, write_pass

pytestmark = pytest.mark.slow
NAME = "</script><img src=x onerror=\"document.title='ran'\">"
BLUE = [0, 0, 255]
_ON_SCREEN = "([line, column]) => [(column + 0.5 - state.x) * state.scale, (line + 0.5 - state.y) * state.scale]"


def colour_at(page, line, column):
    """The colour of a pixel of the pass, once every picture has loaded."""
    page.evaluate("drawMap()")
    page.wait_for_function("() => ![...images.values()].includes(null)")
    x, y = page.evaluate(_ON_SCREEN, [line, column])
    return page.evaluate("([x, y]) => (drawMap(), [...context.getImageData(x, y, 1, 1).data].slice(0, 3))", [x, y])


def click_map(page, line, column):
    page.click("#map", position=dict(zip("xy", page.evaluate(_ON_SCREEN, [line, column]), strict=True)))


def press(page, name):
    page.locator(f"button:text-is('{name}')").last.click()


def cells(page, selector):
    return [row.locator("td, span").all_inner_texts() for row in page.locator(selector).all()]


@pytest.fixture(scope="module")
def decoded_report(tmp_path_factory):
    """Two passes. The later has 40 likely fires, of which 2 are glint, 3 possible ones, a scar and a chip."""
    folder, made, chip = tmp_path_factory.mktemp("decoded"), MadePass(1, (200, 200), name=NAME), io.BytesIO()
    for number in range(40):
        made.fire(10 + 20 * (number // 10), 5 + 20 * (number % 10), flags=AlertFlag.GLINT * (number < 2))
    for column in (20, 24, 28):
        made.fire(100, column, 2, 2, tier=Tier.POSSIBLE, flags=AlertFlag.FOLDED, peak_mwir=412)
    Image.new("RGB", (32, 32), tuple(BLUE)).save(chip, "png")
    made.chip(100, 24, chip.getvalue()).scar(120, 80, 70, 110).covered(Ground.SHED, np.s_[150:, :50])
    (downlink,) = write_downlinks(folder, [bytes(MadePass(0, west=40, name="earlier").fire(5, 5)) + bytes(made)])
    decode(downlink, folder / "out")
    return folder / "out/report.html"


def test_the_keyboard_goes_through_every_row_in_order_and_out_again(decoded_report):
    def walk(key):
        stops = []
        while not stops or stops[-1]:
            page.keyboard.press(key)
            stops.append(int(page.evaluate("document.activeElement.closest('#rows .row')?.ariaRowIndex ?? 0")))
        return stops[:-1]

    with open_page(decoded_report) as page:
        page.locator("#heading button").last.focus()
        assert walk("Tab") == list(range(2, 47))
        page.locator("#rows .row").last.focus()
        assert walk("Shift+Tab") == list(range(45, 1, -1))
        for key in ("Tab", "End", "ArrowUp", "Enter"):
            page.keyboard.press(key)
        assert page.get_attribute("#rows [aria-selected=true]", "aria-rowindex") == "45"
        assert page.inner_text("#detail p").startswith("possible fire")
        page.focus("text=Skip the incidents")
        for key in ("Enter", "Tab"):
            page.keyboard.press(key)
        assert page.evaluate("document.activeElement.parentElement.id") == "views"


def test_the_filters_count_tiers_and_glint_in_both_tables(decoded_report):
    with open_page(decoded_report) as page:
        shown = {}
        for name in page.locator("#filters button").all_text_contents():
            press(page, name)
            shown[name] = page.inner_text("#shown"), page.inner_text("#incidents-shown")
        counts = {"all": (45, 43), "fire": (44, 42), "likely": (41, 41), "possible": (3, 1), "glint": (2, 2)}
        counts |= {"not glint": (42, 40), "scar": (1, 1)}
        assert shown == {name: tuple(map(str, pair)) for name, pair in counts.items()}
        assert "2 may be glint" in page.inner_text(".cards")
        press(page, "glint")
        assert "may be glint" in page.inner_text("#incident-rows .row")
        assert page.get_attribute("#filters [aria-pressed=true]", "data-count") == page.inner_text("#shown")
        page.click("#rows .row")
        press(page, "possible")
        assert page.inner_text("#detail").startswith("Choose") and not page.locator("[aria-selected=true]").count()
        assert cells(page, "#rows .row")[0][:4] == ["possible fire", "4", "4.93", "412"]


def test_the_map_of_a_downlink_has_chips_a_scale_positions_and_scars_to_click(decoded_report):
    with open_page(decoded_report) as page:
        assert colour_at(page, 90, 15) == BLUE != colour_at(page, 90, 45)
        click_map(page, 185, 185)
        assert page.inner_text("#detail p").startswith("scar")
        assert page.inner_text("#readout").replace("\xa0", " ").startswith("0.13")
        assert "° S, 20.18" in page.inner_text("#readout").replace("\xa0", " ")
        assert page.inner_text("#scale-bar") in ("2 km", "5 km")
        bar_m = page.locator("#scale-bar").bounding_box()["width"] / page.evaluate("state.scale") * 111.2
        assert bar_m == pytest.approx(1000 * int(page.inner_text("#scale-bar")[0]), 0.02)
        click_map(page, 100, 24)
        assert "folded: a band overflowed" in page.inner_text("#detail")
        assert "the work was dropped to hold a budget" in page.inner_text(".map .legend")


@pytest.mark.parametrize(("width", "height"), [(1366, 650), (900, 700), (PHONE_WIDTH, 740)])
def test_a_choice_is_shown_on_the_screen_and_clears_the_readout(decoded_report, width, height):
    with open_page(decoded_report, width, height) as page:
        for rows in ("#incident-rows", "#rows"):
            page.hover("#map")
            assert page.inner_text("#readout")
            page.click(f"{rows} .row")
            detail, row = (page.locator(each).bounding_box() for each in ("#detail", f"{rows} [aria-selected=true]"))
            assert 0 <= row["y"] <= detail["y"] - row["height"] + 1 and detail["y"] + detail["height"] <= height + 1
            assert not page.inner_text("#readout") and "No chip came down" in page.inner_text("#detail")


def test_a_shared_chip_marks_each_alerts_own_pixels(decoded_report):
    white = "canvas => [12, 16, 20].map(x => canvas.getContext('2d').getImageData(8 * x + 8, 126, 1, 1).data[0])"
    with open_page(decoded_report) as page:
        press(page, "possible")
        page.wait_for_function("() => ![...images.values()].includes(null)")
        page.evaluate("document.querySelectorAll('#rows canvas').forEach(drawThumbnail)")
        marks = [picture.evaluate(white) for picture in page.locator("#rows canvas").all()]
        assert marks == (255 * np.eye(3)).tolist()
        assert page.locator("#rows figcaption").all_inner_texts() == ["chip"] * 3


def test_two_fingers_zoom_about_their_middle_and_choose_nothing(decoded_report):
    with open_page(decoded_report, PHONE_WIDTH) as page:
        page.locator("#map").scroll_into_view_if_needed()
        box, touch = page.locator("#map").bounding_box(), page.context.new_cdp_session(page)
        (x, y), scale = page.evaluate(_ON_SCREEN, [100, 100]), page.evaluate("state.scale")
        for kind, reach in (("touchStart", 20), ("touchMove", 40), ("touchMove", 60), ("touchEnd", 0)):
            points = [{"x": box["x"] + x + side * reach, "y": box["y"] + y} for side in (-1, 1) if reach]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        assert page.evaluate("state.scale") == pytest.approx(3 * scale, 0.02) and page.evaluate("state.alert") is None
        assert page.evaluate(_ON_SCREEN, [100, 100]) == pytest.approx([x, y], abs=2)


def test_every_pass_is_named_and_nothing_is_clipped_on_a_phone(decoded_report):
    with open_page(decoded_report, PHONE_WIDTH) as page:
        assert "This downlink holds 2 passes" in page.inner_text(".cards ~ .notes")
        assert page.locator("#passes a").all_text_contents() == ["earlier", NAME]
        page.click("#incident-rows .row")
        assert clipped(page) == [] and page.locator("img").count() == 0
        page.click("#passes a")
        assert page.inner_text("h1") == "earlier"


@pytest.mark.parametrize(
    ("fault", "budget"), [("backend-slow:ms=400", "inference latency"), ("backend-hang", "watchdog")]
)
def test_a_broken_budget_is_red_with_or_without_the_run(tmp_path, tmp_path_factory, fault, budget):
    path = write_pass(tmp_path / "a.pass", landscape(400, 60, fires=60))
    summary = replay(path, tmp_path / "run", options(tiny_bundle(tmp_path_factory), faults=[fault]))
    decode(tmp_path / "run/downlink.bin", tmp_path / "decoded")
    with open_page(tmp_path / "run/report.html", PHONE_WIDTH) as page:
        for folder in ("run", "decoded"):
            page.goto((tmp_path / folder / "report.html").as_uri())
            red = {row[0].partition(",")[0]: row for row in cells(page, "#budgets tr.over")}
            assert set(red) == {name.replace("_", " ") for name in summary["budgets_broken"]}
            assert int(red[budget][3].split()[-1]) > 0 and red[budget][4] == "broken"
            assert cells(page, "#budgets tr")[1][1].endswith("planned") and clipped(page) == []


def test_ten_thousand_alerts_over_pictures_with_unexamined_ground(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(layers, "OVERVIEW_PIXELS", 300_000)  # as for a full scene: an overview, tiles and details
    counts = landscape(1100, 1100)
    for line, column in np.ndindex(2, 2):
        counts[SWIR2, 20 + line : 1020 : 10, 20 + column : 1020 : 10] = 9000
    counts[SWIR2, 1050:1059, 1050:1059] = 9000
    counts[:, 1070:, 1070:] = 0
    replay(write_pass(tmp_path / "a.pass", counts, name=NAME), tmp_path, options(tiny_bundle(tmp_path_factory)))
    with open_page(tmp_path / "report.html") as page:
        assert page.title().startswith(NAME) and page.inner_text("#shown") == "10,001"
        assert page.locator("#rows .row").count() < 40
        sizes = [(press(page, "Pixels"), cells(page, "#rows .row:first-child")[0][1])[1] for _ in range(3)]
        assert sizes == ["81", "4", "81"]
        page.click("#rows .row")
        assert page.inner_text("#detail figcaption") == "chip"  # the largest fire has one, though it came last
        page.uncheck("#show-markers")
        fire = {}
        for view in page.locator("#views button").all_text_contents():
            press(page, view)
            fire[view], shaded = colour_at(page, 1054, 1054), colour_at(page, 1080, 1080)
            page.uncheck("#show-unexamined")
            assert colour_at(page, 1080, 1080) != shaded, view
            page.check("#show-unexamined")
        assert (fire["Detections"], fire["Gate mask"]) == ([255, 90, 60], [255, 235, 60])
        assert fire["SWIR false colour"][0] > 200 > fire["Natural colour"][0]
        page.click("#rows .row")
        for key in ("End", "Enter"):
            page.keyboard.press(key)
        assert page.inner_text("#detail figcaption") == "input" and "crop of the input" in page.inner_text("#detail")
