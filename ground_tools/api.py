"""The ground tools from Python. Each name is imported when first used; docs/api.md describes them."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flightsw.api import BudgetError, InputError, RunOptions, run
    from flightsw.protocol.reports import Failure, RefusalError
    from ground_tools.bench.remote import RemoteUnit, Setting
    from ground_tools.bench.session import fly_on_unit
    from ground_tools.calibrate import calibrate
    from ground_tools.decode import Alert, DecodedPass, read_downlink
    from ground_tools.evaluate.api import evaluate
    from ground_tools.evaluate.results import Results
    from ground_tools.incidents import Incident, incidents
    from ground_tools.ingest import IngestOptions, ingest
    from ground_tools.mission import mission, trade
    from ground_tools.mission_control.contacts import contact_table, find_contacts, read_stations
    from ground_tools.mission_control.udp import send_downlink
    from ground_tools.mission_control.xtce import xtce
    from ground_tools.models.api import export
    from ground_tools.orbits.elements import read_satellite
    from ground_tools.products.folder import decode
    from ground_tools.qualify import QualifyOptions, qualify
    from ground_tools.replay import replay
    from ground_tools.replay.explain import Explanation, explain
    from ground_tools.simulate import simulate
    from ground_tools.sizing import size
    from ground_tools.train.api import train

__all__ = [
    "Alert", "BudgetError", "DecodedPass", "Explanation", "Failure", "Incident", "IngestOptions", "InputError",
    "QualifyOptions", "RefusalError", "RemoteUnit", "Results", "RunOptions", "Setting", "calibrate", "contact_table",
    "decode", "evaluate", "explain", "export", "find_contacts", "fly_on_unit", "incidents", "ingest", "mission",
    "qualify", "read_downlink", "read_satellite", "read_stations", "replay", "run", "send_downlink", "simulate",
    "size", "trade", "train", "xtce",
]  # fmt: skip

_HOMES = {
    "flightsw.api": ("BudgetError", "InputError", "RunOptions", "run"),
    "flightsw.protocol.reports": ("Failure", "RefusalError"),
    "ground_tools.bench.remote": ("RemoteUnit", "Setting"),
    "ground_tools.bench.session": ("fly_on_unit",),
    "ground_tools.calibrate": ("calibrate",),
    "ground_tools.decode": ("Alert", "DecodedPass", "read_downlink"),
    "ground_tools.evaluate.api": ("evaluate",),
    "ground_tools.evaluate.results": ("Results",),
    "ground_tools.incidents": ("Incident", "incidents"),
    "ground_tools.ingest": ("IngestOptions", "ingest"),
    "ground_tools.mission": ("mission", "trade"),
    "ground_tools.mission_control.contacts": ("contact_table", "find_contacts", "read_stations"),
    "ground_tools.mission_control.udp": ("send_downlink",),
    "ground_tools.mission_control.xtce": ("xtce",),
    "ground_tools.models.api": ("export",),
    "ground_tools.orbits.elements": ("read_satellite",),
    "ground_tools.products.folder": ("decode",),
    "ground_tools.qualify": ("QualifyOptions", "qualify"),
    "ground_tools.replay": ("replay",),
    "ground_tools.replay.explain": ("Explanation", "explain"),
    "ground_tools.simulate": ("simulate",),
    "ground_tools.sizing": ("size",),
    "ground_tools.train.api": ("train",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
