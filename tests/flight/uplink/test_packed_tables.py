"""A full table of hot spots must fit beside a full swath, wherever the unit holds or writes it."""

import json
import tracemalloc

import numpy as np
import pytest

from flightsw.base.errors import BudgetError, InputError
from flightsw.base.memory import HEADROOM_MIB
from flightsw.base.packed_table import PackedTable, json_pieces
from flightsw.base.schema import build
from flightsw.config.hot_spots import HotSpots
from flightsw.config.loading import load_profile
from flightsw.config.payload import Payload
from flightsw.executive.journal import Checkpoint, append_checkpoint
from flightsw.executive.memory_plan import plan_memory
from flightsw.state.run_state import RunState
from flightsw.state.sensor import HealthState, Sighting
from flightsw.telecommands import MAX_HOT_SPOTS, LoadHotSpots, Opening
from flightsw.uplink.preflight import check_serving_memory
from flightsw.uplink.store import Store

FULL = PackedTable(np.linspace((-60, -180, 100), (60, 180, 900), MAX_HOT_SPOTS))


@pytest.mark.parametrize("rows", [0, 1, 512, 513, MAX_HOT_SPOTS])
def test_a_table_comes_back_from_json_exactly(rows):
    command = LoadHotSpots(PackedTable(FULL.rows[:rows]))
    assert build(LoadHotSpots, json.loads(b"".join(json_pieces(command))), "it") == command
    assert build(LoadHotSpots, {"hot_spots": FULL.rows[: min(rows, 9)].tolist()}, "it").hot_spots.rows.shape[1] == 3


@pytest.mark.parametrize("items", [0, 32, 33, 64, 1000])
def test_long_tuples_and_dicts_come_back_from_json(items):
    state = HealthState(sightings={f"nir {n}": Sighting(n, n + 1, prints=(*range(n % 40),)) for n in range(items)})
    assert build(HealthState, json.loads(b"".join(json_pieces(state))), "it") == state


@pytest.mark.parametrize("stored", ["AAAA", "\u00e9", "A", [[1, 2]], [[91, 0, 0]], 7, "/" * 32])
def test_a_damaged_table_is_refused(stored):
    with pytest.raises(InputError):
        build(LoadHotSpots, {"hot_spots": stored}, "it")


def test_keeping_journalling_and_using_a_full_table_makes_no_copy_of_it(tmp_path):
    store, state = Store(tmp_path), RunState.at_start(64)
    state.uploads.hot_spots = FULL
    tracemalloc.start()
    try:
        store.save(hot_spots=FULL)
        append_checkpoint(tmp_path / "journal.log", Checkpoint("pass", state, (), None, 0, 1))
        HotSpots(FULL)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < FULL.rows.nbytes / 3
    assert Store(tmp_path).kept.hot_spots == FULL


def test_the_plan_of_a_serving_unit_has_room_for_a_full_table_beside_a_full_swath():
    payload = Payload.load(load_profile("pi3-landsat"), simulated=True)
    alone, serving, keeping = (
        plan_memory(payload, 7601, 7, 1, opening=opening).total_mib
        for opening in (None, Opening(), Opening(hot_spots=FULL))
    )
    assert alone + 0.5 < serving < keeping - 0.4


@pytest.mark.parametrize("name", ["pi3-landsat", "pi3-tinyfirenet", "pi3-thermal", "pi3-master"])
def test_each_built_in_profile_for_the_pi_can_serve_its_design_load(name):
    assert "planned at" in check_serving_memory(Payload.load(load_profile(name), simulated=True))


def test_activation_refuses_what_fits_only_without_the_link():
    least = Payload.load(load_profile("pi3-landsat", ["budgets.memory_mib=1"]), simulated=True)
    alone = plan_memory(least, 7601, 7, 1, must_fit=False).total_mib
    tight = load_profile("pi3-landsat", [f"budgets.memory_mib={alone + HEADROOM_MIB + 0.2}"])
    with pytest.raises(BudgetError):
        check_serving_memory(Payload.load(tight, simulated=True))
