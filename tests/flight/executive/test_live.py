"""Passes that come through a pipe, from a writer that may end, die, stall or outrun the unit."""

import contextlib
import io
import os
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from flightsw.api import Camera, Frames, InputError
from flightsw.executive.piped import run_pipe
from flightsw.passfile import PassHeader, PassReader, PassWriter
from flightsw.protocol import packets
from flightsw.protocol.packets import Ground
from tests.flight.test_navigation import NOON_AT_GREENWICH_S, PERIOD_S, eastward
from tests.support.bench_rig import PATIENT
from tests.support.synthetic import BANDS, Flown, fly, landscape, options, write_pass

HEADER = PassHeader("live", 64, 0, BANDS, line_period_s=0.01, open_ended=True)


def streamed(counts, header=HEADER, lose=(), finish=True):
    writer = PassWriter(stream := io.BytesIO(), header)
    for first in range(0, counts.shape[1], 8):
        if first not in lose:
            writer.write(counts[:, first : first + 8].transpose(1, 0, 2), first)
    if finish:
        writer.finish(counts.shape[1])
    return stream.getvalue()


def fly_live(folder, bundle, write, *sets, timeout_s=60, **more):
    """`write` is the bytes of a pass, or a function that is given the FIFO's path."""
    fifo = folder / f"fifo-{time.monotonic_ns()}"
    os.mkfifo(fifo)

    def writer():
        with contextlib.suppress(BrokenPipeError):
            write(fifo) if callable(write) else fifo.write_bytes(write)

    thread = threading.Thread(target=writer, daemon=True)
    thread.start()
    flown = Flown(folder / "live", run_pipe(fifo, folder / "live", options(bundle, *PATIENT, *sets, **more), timeout_s))
    thread.join()
    return flown


@pytest.mark.parametrize("lines", [1, 15, 16, 17, 64, 203])
@pytest.mark.parametrize("model", ["segment", "window"])
def test_a_live_pass_is_mapped_as_the_same_lines_from_a_file_are(tmp_path, bundles, model, lines):
    counts = landscape(lines, 64, lines, fires=lines // 3 + 2, scars=4)
    from_file = fly(write_pass(tmp_path / "a.pass", counts), tmp_path / "file", bundles[model])
    live = fly_live(tmp_path, bundles[model], streamed(counts))
    assert (live.summary["status"], live.summary["pass"]["lines"]) == ("nominal", lines)
    assert np.array_equal(live.ground, from_file.ground) and np.array_equal(live.alerted, from_file.alerted)
    first, *_, last = live.of(packets.DESCRIPTION)
    assert first["flags"] & ~last["flags"] == packets.PassFlag.OPEN_ENDED and last["lines"] == lines
    assert live.summary["timing"]["clock"] == "real" and not (tmp_path / "live/journal.log").exists()


def test_a_pass_with_no_lines_is_not_assessed_and_no_pass_is_refused(tmp_path, bundle):
    summary = fly_live(tmp_path, bundle, streamed(landscape(0, 64))).summary
    assert (summary["pass"]["lines"], summary["examined_fraction"]) == (0, 0)
    for data, cause in ((b"", "ended before a pass began"), (streamed(landscape(8, 64))[:99], "truncated")):
        with pytest.raises(InputError, match=cause):
            fly_live(tmp_path, bundle, data)


def test_lines_that_the_writer_left_out_are_lost_even_at_the_end(tmp_path, bundle):
    live = fly_live(tmp_path, bundle, streamed(landscape(96, 64), lose=(32, 80, 88)))
    lost = np.flatnonzero((live.ground == Ground.LOST).all(1)).tolist()
    assert (live.summary["status"], lost) == ("degraded", [*range(32, 40), *range(80, 96)])


@pytest.mark.parametrize("length", [0, 400])
@pytest.mark.parametrize("fate", ["dies", "stalls", "babbles"])
def test_a_writer_that_fails_ends_the_pass_with_its_lines_sent(tmp_path, bundle, fate, length):
    counts = landscape(104, 64, fires=40)
    data = streamed(counts, replace(HEADER, lines=length, open_ended=not length), finish=False)[:-100]

    def write(fifo):
        with fifo.open("wb", buffering=0) as pipe:
            pipe.write(data)
            for _ in range(0 if fate == "dies" else 10_000):
                time.sleep(0.01)
                pipe.write(b"x" * 500) if fate == "babbles" else None
                if (tmp_path / "live/summary.json").exists():
                    return

    live = fly_live(tmp_path, bundle, write, timeout_s=0.3)
    summary, whole = live.summary, fly(write_pass(tmp_path / "a.pass", counts[:, :96]), tmp_path / "file", bundle)
    assert (summary["status"], summary["stopped_by"], summary["exit_status"]) == ("stopped", "sensor", 3)
    assert ("closed it" if fate == "dies" else "stalled") in summary["feed"]["failure"]
    assert np.array_equal(live.alerted[:96], whole.alerted) and summary["pixels"]["unread"] == max(length - 96, 0) * 64


def test_a_live_pass_plays_back_from_its_bytes_and_its_trace(tmp_path, bundle):
    data = streamed(landscape(100, 64, fires=30))
    live = fly_live(tmp_path, bundle, data, clock="real", trace=tmp_path / "trace")
    assert fly_live(tmp_path, bundle, data, trace=tmp_path / "trace").bytes == live.bytes


def test_a_slow_unit_sheds_and_says_that_it_kept_the_camera_waiting(tmp_path, bundle):
    data = streamed(landscape(640, 512, fires=600), replace(HEADER, width=512, line_period_s=0.0005))
    summary = fly_live(tmp_path, bundle, data, "source.buffer_lines=256", faults=["backend-slow:ms=40"]).summary
    assert summary["highest_level"] != "nominal" and "line_rate" in summary["budgets_broken"]
    assert summary["pass"]["lines"] == 640 and any("pipe was full" in note for note in summary["notes"])


def test_a_cameras_samples_place_its_alerts_as_a_whole_table_would(tmp_path, bundle):
    """The samples come once a second, each after the lines that it follows."""
    counts, track = landscape(500, 64, fires=60), eastward(range(-1, 7), width=64)

    def write(to):
        with Camera(to, 64, BANDS, PERIOD_S, sight=track.sight, start_time_s=NOON_AT_GREENWICH_S) as camera:
            for first, state, attitude in zip(range(-100, 500, 100), track.states, track.attitudes):
                camera.position(NOON_AT_GREENWICH_S + state[0], state[1:4], state[4:])
                camera.attitude(NOON_AT_GREENWICH_S + attitude[0], attitude[1:])
                for line in range(max(first, 0), first + 100):
                    camera.write(counts[None, :, line])

    write(tmp_path / "recorded.pass")
    for flown in (fly_live(tmp_path, bundle, write), fly(tmp_path / "recorded.pass", tmp_path / "file", bundle)):
        ties = [point for kind, _, items, _ in flown.packets if kind is packets.TIES for point in items]
        assert {0, 499} <= {point["line"] for point in ties} and flown.summary["status"] == "nominal"
        for points in (np.array(ties), np.array(flown.of(*packets.FIRES))):
            latitude, longitude = track.locate(points["line"].astype(int), points["column"].astype(int))
            assert np.abs([points["latitude"] / 1e6 - latitude, points["longitude"] / 1e6 - longitude]).max() < 1e-5


def test_a_camera_of_frames_is_flown_as_its_recording_is(tmp_path, bundle):
    ground = landscape(160, 64, fires=40).transpose(1, 0, 2)

    def write(to):
        with Camera(to, 64, BANDS, 0.001, frames=Frames(32, 16)) as camera:
            for top in range(0, 129, 16):
                camera.write(ground[top : top + 32])

    write(tmp_path / "frames.pass")
    live, recorded = fly_live(tmp_path, bundle, write), fly(tmp_path / "frames.pass", tmp_path / "file", bundle)
    assert live.summary["pass"]["lines"] == 160 and live.alerted.any() and np.array_equal(live.ground, recorded.ground)


class Stuck(io.BytesIO):
    def __init__(self):
        super().__init__()
        self.free = threading.Event()

    def write(self, data):
        self.free.wait()
        return super().write(data)


def test_a_camera_is_never_held_past_its_own_pace_and_counts_what_it_drops():
    pipe = Stuck()
    with pytest.warns(RuntimeWarning, match="dropped"), Camera(pipe, 4, ["mwir"], 1e-4, buffer_lines=64) as camera:
        camera.write(np.ones((400, 4), np.uint16))
        pipe.free.set()
    reader = PassReader(io.BytesIO(pipe.getvalue()))
    assert sum(len(strip.counts) for strip in reader.strips()) == 400 - camera.dropped_lines < 400 == reader.end_line


def test_a_camera_names_what_is_wrong_with_its_input():
    camera = Camera(io.BytesIO(), 21, ["mwir"], 0.01, sight=eastward().sight)
    for call, arguments, cause in (
        (camera.write, [np.ones((8, 20), np.uint16)], "shaped"),
        (camera.write, [np.ones((8, 21))], "uint16"),
        (camera.position, [0, (7000, 0, 0), (0, 7.5, 0)], "metres"),
        (camera.attitude, [0, (2, 0, 0, 0)], "length of 1"),
        (camera.attitude, [0, (1, 0, 0)], "4 finite numbers"),
    ):
        with pytest.raises(InputError, match=cause):
            call(*arguments)
    camera.close()
