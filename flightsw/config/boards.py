"""Moves a profile to another board."""

from __future__ import annotations

from dataclasses import replace

from backends.runtimes import RUNTIMES
from flightsw.base.errors import unknown
from flightsw.bundle import Bundle
from flightsw.config.loading import load_profile
from flightsw.config.profile import Profile

#: For each board, a built-in profile that has its usual cores, runtime and budgets.
TYPICAL_PROFILES = {"pi3": "pi3-landsat", "xavier_nx": "xavier-mwir"}
_BOARD_BUDGETS = ("memory_mib", "model_mib", "engine_mib", "power_w")


def on_board(profile: Profile, board: str) -> Profile:
    """Returns the profile with that board's usual cores, watts, runtime, and budgets of memory, size and power.

    A bundle that lacks the format of the board's usual runtime flies on the runtime for the format that it has.
    """
    if board == profile.board.name:
        return profile
    if board not in TYPICAL_PROFILES:
        raise unknown("board", board, TYPICAL_PROFILES)
    typical, heads = load_profile(TYPICAL_PROFILES[board]), Bundle.load(profile.bundle_folder()).heads
    if not all(RUNTIMES[typical.backend].model_format in head.models for head in heads):
        other = "onnx_runtime" if typical.backend == "tflite" else "tflite"
        typical = replace(load_profile(TYPICAL_PROFILES[board], backend=other), stand_in=None)
    budgets = replace(profile.budgets, **{name: getattr(typical.budgets, name) for name in _BOARD_BUDGETS})
    return replace(profile, board=typical.board, backend=typical.backend, stand_in=typical.stand_in, budgets=budgets)
