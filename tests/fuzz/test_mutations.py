import io
import json
import random

import numpy as np
import pytest

from tests.fuzz.targets import REFUSALS, Targets, mutate


@pytest.mark.parametrize("name", Targets.NAMES)
def test_a_mutated_input_is_read_or_refused(tmp_path, name):
    targets, rng, refused = Targets(tmp_path), random.Random(0), 0
    seeds = targets.seeds(name)
    getattr(targets, name)(seeds[0])
    for _ in range(60):
        try:
            getattr(targets, name)(mutate(rng.choice(seeds), rng))
        except REFUSALS as error:
            refused += 1
            assert str(error).count("\n") <= 1
    assert 0 < refused < 60, "the mutations must reach both the refusals and the code behind them"


@pytest.mark.parametrize(
    "name, old, new",
    [
        ("pass_file", b'"column_step": 100', b'"column_step": 1e308'),
        ("scene_list", b"scene.pass", b"~nobody-at-all"),
        ("frames", b"[0.0, 0.0, 1.0, 0.0]", b"[0, 0, -1, 0]"),
    ],
)
def test_what_the_fuzzers_found_is_refused(tmp_path, name, old, new):
    targets = Targets(tmp_path)
    with pytest.raises(REFUSALS):
        getattr(targets, name)(targets.seeds(name)[-1 if name == "frames" else 0].replace(old, new))


def test_a_small_file_that_would_take_gigabytes_or_hours_is_refused(tmp_path):
    targets, tables, ring = Targets(tmp_path), io.BytesIO(), np.random.default_rng(0).uniform(-40, 40, (9000, 2))
    np.savez_compressed(tables, **{"swir2.gain": np.ones((4100, 4100), bool)})
    with pytest.raises(REFUSALS, match="over the limit"):
        targets.calibration(tables.getvalue())
    with pytest.raises(REFUSALS, match="crosses itself"):
        targets.regions(json.dumps({"type": "Polygon", "coordinates": [[*ring.tolist(), ring[0].tolist()]]}).encode())
