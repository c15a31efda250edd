"""The section of a profile that describes the radio link."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Dict, Optional

from flightsw.base.errors import require
from flightsw.protocol.packets import MIN_PACKET_BYTES, Priority

_REQUIRED_APIDS = ("fire", "status", "marked", "scar", "map", "link")
_IDLE_APID = 2047


@dataclass(frozen=True)
class NominalContacts:
    first_s: float  # after the start of the pass
    duration_s: float
    period_s: float

    def __post_init__(self) -> None:
        require(0 <= self.first_s <= 1e7, "first_s must be 0 to 1e7")
        require(0.001 <= self.duration_s <= self.period_s <= 1e7, "need 0.001 <= duration_s <= period_s <= 1e7")


#: One contact that never ends.
ALWAYS = NominalContacts(0.0, 86400.0, 86400.0)


@dataclass(frozen=True)
class Link:
    rate_bps: int
    max_packet_bytes: int
    spacecraft_id: int
    epoch_posix_s: int  # of the packets' time code, which like POSIX time counts no leap seconds
    apids: Dict[str, int]
    nominal_contacts: NominalContacts
    contacts: Optional[str] = None  # a CSV file that replaces the nominal contacts

    def __post_init__(self) -> None:
        require(1 <= self.rate_bps < 1 << 32, "rate_bps must be 1 to 4294967295")
        require(
            MIN_PACKET_BYTES <= self.max_packet_bytes <= 65000, f"max_packet_bytes must be {MIN_PACKET_BYTES} to 65000"
        )
        require(0 <= self.spacecraft_id <= 0xFFFF, "spacecraft_id must be 0 to 65535")
        require(abs(self.epoch_posix_s) < 1 << 32, "epoch_posix_s is out of range")
        names = [priority.name.lower() for priority in Priority]
        listed = set(_REQUIRED_APIDS) <= set(self.apids) <= set(names)
        require(listed, f"apids must list {', '.join(_REQUIRED_APIDS)}, and may list only {', '.join(names)}")
        distinct = len(set(self.apids.values()) & set(range(_IDLE_APID))) == len(self.apids)
        require(distinct, "APIDs must differ, within 0 to 2046")
        fits = self.nominal_contacts.duration_s * self.rate_bps >= 16 * self.max_packet_bytes
        require(fits, "a nominal contact must be long enough for two packets at rate_bps")

    def every_apid(self) -> list[int]:
        """The APID of each priority. One that the profile does not list takes the next free number after the link's."""
        following = ((self.apids["link"] + step) % _IDLE_APID for step in range(_IDLE_APID))
        free = (apid for apid in following if apid not in self.apids.values())
        names = [priority.name.lower() for priority in Priority]
        return [self.apids[name] if name in self.apids else next(free) for name in names]
