"""The built-in Pi profiles on a Landsat swath, in processes of their own."""

import numpy as np
import pytest

from flightsw.api import RunOptions, run
from flightsw.bands import Band
from tests.support.synthetic import BANDS, NIR, SWIR1, SWIR2, landscape, write_pass

WIDTH = 7601


def fly_swath(folder, counts, profile="pi3-landsat", repeat=1, threads=4, workers=2, sets=()):
    counts = np.concatenate([counts, counts[:1] + np.uint16(14000)])
    path = write_pass(folder / "swath.pass", counts, (*BANDS, Band("tir", 0.02)), repeat=repeat)
    summary = run(path, folder / "out", RunOptions(profile, threads=threads, sets=sets))
    path.unlink()
    assert summary["status"] == "nominal" and summary["peak_memory_mib"] < 64
    assert summary["backend"]["workers"] >= workers
    assert summary["examined_fraction"] == 1 and summary["packets"]["queued"] == summary["packets"]["dropped"] == 0
    return summary


def test_memory_does_not_grow_with_the_length_of_a_pass(tmp_path):
    counts = landscape(260, WIDTH, fires=100, scars=100)
    short, scene = (fly_swath(tmp_path, counts, repeat=repeat) for repeat in (3, 30))
    assert scene["peak_memory_mib"] < short["peak_memory_mib"] + 2 and scene["pixels"]["fire"] > 0


@pytest.mark.parametrize(("share", "threads"), [(1, 4), (0.4, 1)])
def test_a_swath_of_nothing_but_candidates_fits(tmp_path, share, threads):
    """Fire speckled across the whole swath, at 700 alerts a line, leaves no room for more than two workers."""
    counts, rng = landscape(128, WIDTH), np.random.default_rng(0)
    counts[NIR] //= 3
    counts[[SWIR1, SWIR2]] += (rng.random(counts[0].shape) < share).astype("u2") * np.uint16(8000)
    summary = fly_swath(tmp_path, counts, threads=threads, workers=min(threads, 2))
    assert summary["gates"]["fire"]["candidates"] > 0.99 * share * counts[0].size


@pytest.mark.parametrize("block_lines", [8, 16])
def test_tinyfirenet_fits(tmp_path, block_lines):
    """Profiles saved from 0.1.0 have blocks of 16 lines, which fit only with a shorter pipeline."""
    counts, sets = landscape(144, WIDTH, fires=300, scars=5), [f"sensor.block_lines={block_lines}"]
    summary = fly_swath(tmp_path, counts, "pi3-tinyfirenet", workers=1, sets=sets)
    assert summary["timing"]["calls"]["tinyfirenet"]["calls"] > 100
