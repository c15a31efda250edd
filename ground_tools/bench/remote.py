"""Operates a unit from Python. Each method is one of `flightsw-ground command`'s actions."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flightsw import telecommands
from flightsw.base.errors import require
from flightsw.bench.link import read_key
from flightsw.cli.serve import DEFAULT_ADDRESS
from flightsw.config.contacts import read_contacts
from flightsw.config.hot_spots import read_hot_spots
from flightsw.protocol import packets, reports
from flightsw.protocol.reports import Failure, Origin, RefusalError
from ground_tools.bench.client import Client
from ground_tools.bench.commander import Commander, Report
from ground_tools.bench.radio_client import RadioClient


@dataclass(frozen=True)
class Setting:
    """A table's value is its number of rows, or None if there is none. The model's and the profile's is a name."""

    name: str
    value: float | str | None
    origin: str  # profile, kept, command, activated or installed
    range: tuple[float, float] | None
    profile_value: float | None


@dataclass(frozen=True)
class RemoteUnit:
    """A unit that runs `flightsw serve`. Each call makes its own connection. A refusal raises RefusalError.

    Its address is HOST:PORT on the bench link, or kiss:DEVICE for a radio.
    """

    address: str = DEFAULT_ADDRESS
    key_file: Path | str | None = None  # by default, the user's own

    def status(self) -> dict[str, Any]:
        with self.connect_bench() as client:
            return client.greeting

    def get(self, name: str = "") -> dict[str, Setting]:
        """Returns one setting, or with no name all."""
        with self.connect() as client:
            return read_settings(client, name)

    def set(self, name: str, value: float, keep: bool = False) -> None:
        with self.connect() as client:
            set_threshold(client, name, value, keep)

    def set_contacts(self, table: Path | str, keep: bool = False) -> None:
        with self.connect() as client:
            client.load_contacts(read_contacts(Path(table)), keep)

    def set_hot_spots(self, table: Path | str, keep: bool = False) -> None:
        with self.connect() as client:
            client.load_hot_spots(read_hot_spots(Path(table)), keep)

    def reset(self, name: str = "") -> None:
        """Returns one setting, or with no name all, to the profile's."""
        with self.connect() as client:
            client.command(telecommands.RESET, name)

    def upload(
        self, path: Path | str, loss: float = 0.0, progress: Callable[[int, int], object] = lambda *_: None
    ) -> str:
        """Stages a bundle, a profile or a table, and returns its name for `activate`.

        `progress` is told the bytes that the unit has, and the total. `loss` drops that share of packets each way.
        """
        from ground_tools.bench.upload import upload

        with self.connect() as client:
            return upload(client, Path(path), loss, progress)

    def activate(self, name: str, say: Callable[[str], object] = lambda _: None) -> None:
        """`say` is told of each check as the unit passes it."""
        with self.connect() as client:
            client.ask(telecommands.ACTIVATE, name, say)

    def rollback(self) -> None:
        with self.connect() as client:
            client.command(telecommands.ROLLBACK)

    def connect(self) -> Commander:
        return RadioClient(self.address, self._key()) if self.by_radio else self.connect_bench()

    def connect_bench(self) -> Client:
        require(not self.by_radio, "only the bench link carries a unit's status, passes and runs; a radio does not")
        return Client(self.address, self._key())

    @property
    def by_radio(self) -> bool:
        return self.address.startswith("kiss:") and not self.address[5:].isdecimal()

    def _key(self) -> bytes:
        return read_key(None if self.key_file is None else Path(self.key_file))


def read_settings(client: Commander, name: str) -> dict[str, Setting]:
    settings = [_setting(report) for report in client.ask(telecommands.GET, name) if report.kind is reports.SETTING]
    return {setting.name: setting for setting in settings}


def set_threshold(client: Commander, name: str, value: float, keep: bool) -> list[packets.Kind]:
    """The telecommand carries only the name's hash, so a misspelt name is sent again for the unit to suggest one."""
    try:
        return client.set_threshold(name, value, keep)
    except RefusalError as refusal:
        if refusal.code == Failure.UNKNOWN_NAME:
            read_settings(client, name)
        raise


def _setting(report: Report) -> Setting:
    name, named, text = report.text.partition("=")
    value, low, high, profile_value = (float(report.fields[each]) for each in ("value", "low", "high", "profile_value"))
    return Setting(
        name,
        text if named else None if math.isnan(value) else value,
        Origin(report.fields["origin"]).name.lower(),
        None if math.isnan(low) else (low, high),
        None if math.isnan(profile_value) else profile_value,
    )
