"""The bench: the ground's end of the link to a unit that runs `flightsw serve`."""

from ground_tools.bench.client import Client
from ground_tools.bench.local import local_unit
from ground_tools.bench.remote import RemoteUnit, Setting
from ground_tools.bench.session import fly_on_unit

__all__ = ["Client", "RemoteUnit", "Setting", "fly_on_unit", "local_unit"]
