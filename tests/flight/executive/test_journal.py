from pathlib import Path

import pytest

from flightsw.base.errors import InputError
from flightsw.executive.journal import Checkpoint
from flightsw.state.ring import Geometry
from flightsw.state.run_state import Border, RunState


@pytest.mark.parametrize("run", [(0, 10**30), (-1, 4), (6, 5), (90, 101)])
def test_a_scar_outside_the_swath_is_a_damaged_record(run):
    def check(*edge):
        state = RunState.at_start(64)
        state.map.border = Border(scar=edge)
        checkpoint = Checkpoint("pass", state, (), None, 0, 0)
        checkpoint.check_against(64, Geometry.of(100, 16, []), ["swir2"], 64, Path("journal.log"))

    check((0, 100))
    with pytest.raises(InputError, match="is damaged"):
        check(run)
