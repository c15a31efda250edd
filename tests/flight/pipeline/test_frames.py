import dataclasses
import io

import numpy as np
import pytest
from scipy import ndimage

from flightsw.bands import Band
from flightsw.base import kernels
from flightsw.base.errors import InputError
from flightsw.config.calibration import Calibration, Table
from flightsw.config.loading import load_profile
from flightsw.geolocation import TiePoints
from flightsw.map_grid import MapGrid
from flightsw.passfile import Frames, PassHeader, PassReader, PassWriter
from flightsw.pipeline.acquisition import frames as frames_module
from flightsw.pipeline.acquisition import looks_kernel
from flightsw.pipeline.acquisition.ground_lines import ground_lines
from flightsw.protocol.packets import Ground
from tests.flight.test_navigation import HEIGHT_M, LINE_M, PERIOD_S, eastward
from tests.support.synthetic import fly, landscape, write_pass

ROWS, WIDTH, LEVEL, RISE = 32, 48, 4000, 3000
PROFILE = load_profile("xavier-mwir", ["sensor.block_lines=16"])


@pytest.fixture(autouse=True, params=[looks_kernel, kernels.checked(looks_kernel)], ids=["flight", "checked"])
def kernel(request, monkeypatch):
    monkeypatch.setattr(frames_module, "Looks", request.param.Looks)


def ground(lines=300, width=WIDTH, fires=()):
    plane = LEVEL + 200 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(lines, width)), 1.5)
    for place in fires:
        plane[place] += RISE
    return np.rint(plane)


def photographed(plane, step, drift=0.0, left=0):
    rows, columns = np.mgrid[:ROWS, :WIDTH]
    places = (
        (rows + number * step, columns + left + number * drift) for number in range(int((len(plane) - ROWS) / step) + 1)
    )
    return np.rint([ndimage.map_coordinates(plane, place, order=1, mode="nearest") for place in places])


def spoilt(frames, share=0.003):
    """With hot and cold elements, and particle hits."""
    rng, frames = np.random.default_rng(2), frames.copy()
    frames += (rng.random(frames.shape[1:]) < 3 * share) * rng.choice([-2500, 2500, 20000], frames.shape[1:])
    frames[4:-4] += (rng.random(frames[4:-4].shape) < share / 10) * 9000
    return frames


def reader_of(frames, step, drift=0.0, lost=(), ties=None, profile=PROFILE, tables=None, **fields):
    header = PassHeader(
        "f", WIDTH, len(frames) * ROWS, (Band("mwir"),), ROWS, frames=Frames(ROWS, step, drift), **fields
    )
    writer = PassWriter(stream := io.BytesIO(), header, ties)
    for number, frame in enumerate(frames):
        if number not in lost:
            writer.write(frame[:, None].astype(np.uint16), number * ROWS)
    writer.finish()
    calibration = tables and Calibration("t", "", (ROWS, WIDTH), {"mwir": tables})
    return ground_lines(PassReader(io.BytesIO(stream.getvalue())), profile, calibration)


def lines_of(reader, from_line=0):
    """Returns the lines, with -1 on lost ones, and the readings that are listed."""
    lines = np.full((reader.header.lines, reader.header.width), -1)
    listed = np.zeros((len(lines) + 16, reader.header.width), bool)
    for strip in reader.strips(from_line):
        lines[strip.first_line :][: len(strip.counts)] = strip.counts[:, 0]
        for runs in strip.listed.values():
            listed[strip.first_line // 16 * 16 :][:16] = runs.mask(16, reader.header.width)
    return lines, listed[: len(lines)]


@pytest.mark.parametrize("step", [1, 3, 8, 11, 16, 32])
def test_hot_pixels_go_with_no_table_and_a_one_pixel_fire_keeps_its_strength(step):
    plane = ground(fires=[(line, 5 + line % 37) for line in range(2, 290, 13)])
    frames = photographed(plane, step)
    lines, listed = lines_of(reader_of(spoilt(frames, 0.003) if step < 32 else frames, step))
    assert len(lines) == (len(frames) - 1) * step + ROWS
    assert (
        np.abs(lines - plane[: len(lines)])[~listed].max() <= (0.02 if step > 1 else 0.15) * RISE
        and listed.mean() < 0.003
    )


def test_fires_that_lie_one_step_apart_are_not_taken_for_hot_pixels():
    plane = ground(fires=[(line, 20) for line in range(0, 300, 8)])
    assert (lines_of(reader_of(photographed(plane, 8), 8))[0] == plane[:296])[16:-16].all()


@pytest.mark.parametrize(("step", "drift"), [(7.5, 0), (7.3, 0.21), (8, -0.25), (2.6, 0.07)])
def test_fractional_steps_and_drift_keep_each_fire_in_its_place_and_most_of_its_strength(step, drift):
    fires = [(line, 24 + line % 11) for line in range(40, 260, 17)]
    plane = ground(width=70, fires=fires)
    reader = reader_of(
        spoilt(photographed(plane, step, drift, 12)), step, drift, crs="EPSG:4326", transform=(1e-3, 0, 0, 0, -1e-3, 0)
    )
    lines, _ = lines_of(reader)
    peaks = np.argwhere((lines == ndimage.maximum_filter(lines, 5)) & (lines > LEVEL + RISE / 8))
    latitude, longitude = reader.ties.locate(*peaks.T)
    assert np.rint([-latitude * 1e3 - 0.5, longitude * 1e3 + 11.5]).T.tolist() == [list(fire) for fire in fires]
    assert np.median(lines[tuple(peaks.T)] - LEVEL) > 0.7 * RISE


@pytest.mark.parametrize("placed", ["grid", "ties"])
def test_a_long_drift_is_followed_so_the_ground_stays_narrow_and_keeps_its_positions(placed):
    fires = [(line, 20 + line // 4) for line in range(40, 260, 17)]
    grid = {"crs": "EPSG:4326", "transform": (1e-3, 0, -5e-4, 0, -1e-3, 5e-4)}
    ties = {"ties": TiePoints.from_degrees(100, 100, latitude=[[0, 0], [-0.1, -0.1]], longitude=[[0, 0.1]] * 2)}
    reader = reader_of(photographed(ground(width=130, fires=fires), 8, 2), 8, 2, **(grid if placed == "grid" else ties))
    lines, _ = lines_of(reader)
    assert reader.header.width == WIDTH and isinstance(reader.ties, MapGrid) == (placed == "grid")
    latitude, longitude = reader.ties.locate(*np.nonzero(lines > LEVEL + RISE / 2))
    assert np.abs(np.array([-latitude, longitude]).T * 1e3 - fires).max() <= 0.51


@pytest.mark.parametrize("stated", [False, True])
def test_navigation_places_the_frames_and_their_fires(stated):
    fires, step = [(line, 9 + line % 23) for line in range(3, 290, 17)], 8
    pushbroom = eastward((-30, 0, 30), WIDTH, LINE_M / HEIGHT_M)
    ties = dataclasses.replace(pushbroom, line_period_s=PERIOD_S * step / ROWS)
    frames = photographed(ground(fires=fires), step)
    reader = reader_of(frames, step if stated else None, ties=ties, line_period_s=ties.line_period_s)
    found = np.argwhere(lines_of(reader)[0] > LEVEL + 0.9 * RISE)
    assert found.tolist() == [list(fire) for fire in fires]
    assert reader.header.line_period_s == pytest.approx(PERIOD_S, rel=1e-3)
    expected = pushbroom.locate(found[:, 0] - (ROWS - 1) / 2, found[:, 1])
    assert np.array(reader.ties.locate(*found.T)) == pytest.approx(np.array(expected), abs=1e-5)
    assert reader.ties.footprint_m2(*found.T) == pytest.approx(LINE_M**2, rel=0.01)


def test_frames_with_no_step_and_no_navigation_are_refused():
    with pytest.raises(InputError, match="step_lines, or navigation"):
        reader_of(photographed(ground(), 8), None)


def test_tables_correct_each_element_and_a_pixel_with_no_good_look_is_listed_wherever_its_band_lies():
    rng, plane = np.random.default_rng(0), ground()
    gain, dark, bad = (
        rng.normal(1, 0.03, (ROWS, WIDTH)),
        rng.integers(0, 900, (ROWS, WIDTH)),
        np.zeros((ROWS, WIDTH), bool),
    )
    bad[:, 7] = bad[3, 20] = True
    profile = load_profile("xavier-mwir", ["sensor.block_lines=16", "sensor.band_offsets.mwir=[21, 2]"])
    frames = np.where(bad, 60000, photographed(plane, 8) / gain + dark + 0.5)
    lines, listed = lines_of(reader_of(frames, 8, profile=profile, tables=Table.of("mwir", gain, dark, bad)))
    assert listed[:275, 5].all() and listed.sum() == 275
    assert np.abs(lines[:275, :46] - plane[21:296, 2:])[~listed[:275, :46]].max() <= 2


@pytest.mark.parametrize("step", [2.6, 8, 20])
def test_a_resumed_pass_gives_the_same_lines(step):
    frames = spoilt(photographed(ground(600), step))
    whole, resumed = (lines_of(reader_of(frames, step, lost={17}), line)[0] for line in (0, 400))
    assert (resumed[400:] == whole[400:]).all() and (resumed[:400] < 0).all()


def test_ground_is_lost_only_where_no_fresh_frame_saw_it():
    plane = ground()
    frames = photographed(plane, 8)
    frames[21:27] = frames[20]
    lines, _ = lines_of(reader_of(frames, 8, lost={2, *range(8, 14), 33}))
    lost = [*range(7 * 8 + ROWS, 14 * 8), *range(20 * 8 + ROWS, 27 * 8), *range(288, 296)]
    assert np.flatnonzero(lines[:, 0] < 0).tolist() == lost and (lines == plane[:296])[lines > 0].all()


def test_frames_with_hot_pixels_fly_like_the_clean_strip(tmp_path, bundle):
    counts = landscape(408, 100, fires=60, scars=8)
    frames = np.stack([counts[:, top : top + 96] for top in range(0, 313, 24)], 1)
    frames = np.where(np.random.default_rng(0).random((6, 1, 96, 100)) < 0.003, 30000, frames).astype(np.uint16)
    path = write_pass(tmp_path / "frames.pass", frames.reshape(6, -1, 100), strip_lines=96, frames=Frames(96, 24))
    flown, clean = (
        fly(path, tmp_path / "a", bundle),
        fly(write_pass(tmp_path / "b.pass", counts), tmp_path / "b", bundle),
    )
    seen = flown.ground != Ground.NO_CONTEXT
    assert flown.summary["status"] == "nominal" and (flown.alerted == clean.alerted)[seen].all() and seen.mean() > 0.98
    assert flown.summary["timing"]["sensor_s"] == pytest.approx(408 * 0.04)
