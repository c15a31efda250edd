"""What a mission keeps of each pass, and of each fire alert that came down."""

from __future__ import annotations

from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np

from ground_tools.mission.plan import Opportunity
from ground_tools.mission.pool import Footage

#: From an alert's acquisition to its receipt: behind other passes, on the unit, until a contact, and from then on.
LATENCY_PARTS = ("queue", "processing", "contact_wait", "link")
#: `record` is the index of its pass, and `sent` is when it had left the spacecraft. All times are in seconds.
ALERT = np.dtype([(name, float) for name in ("record", "acquired", *LATENCY_PARTS, "sent")])


@dataclass(frozen=True)
class Flown:
    number: int | None  # in the downlink, if there is one
    began_s: float
    ended_s: float
    processing_s: float
    energy_wh: float | None
    status: str
    budgets_broken: list[str]
    examined_fraction: float | None
    shed_fraction: float  # of the ground that the unit had, but gave up or failed on
    fire_pieces: int

    @classmethod
    def of(cls, summary: dict[str, Any], began_s: float, ended_s: float) -> Flown:
        shed = sum(summary["pixels"][why] for why in ("lost", "shed", "failed", "unread"))
        return cls(
            number=summary["pass"]["number"],
            began_s=began_s,
            ended_s=ended_s,
            processing_s=summary["timing"]["processing_s"],
            energy_wh=summary["energy"]["used_wh"],
            shed_fraction=shed / (summary["pass"]["lines"] * summary["pass"]["width"]),
            fire_pieces=summary["alerts"]["fire_pieces"],
            **{key: summary[key] for key in ("status", "budgets_broken", "examined_fraction")},
        )


@dataclass
class PassRecord:
    index: int  # among its satellite's
    name: str
    opportunity: Opportunity
    footage: Footage
    skipped: str | None = None  # battery, storage or processing
    flown: Flown | None = None
    fire_alerts: int = 0  # that came down, as are the pieces
    fire_pieces: int = 0

    @property
    def undelivered_fire_pieces(self) -> int:
        return self.flown.fire_pieces - self.fire_pieces if self.flown else 0


class Received:
    """All that has reached the ground from one satellite."""

    def __init__(self) -> None:
        self._alerts = array("d")
        self.packets, self.size_bytes, self.scars = 0, 0.0, 0.0

    @property
    def alerts(self) -> np.ndarray:
        return np.frombuffer(self._alerts.tobytes(), ALERT)

    def add_alert(
        self, record: PassRecord, acquired_s: float, made_s: float, opened_s: float, sent_s: float, delay_s: float = 0
    ) -> None:
        """Adds an alert that left on a link which opened at `opened_s`, and then took `delay_s` to arrive."""
        assert record.flown
        began_s, linked_s = min(max(record.flown.began_s, acquired_s), made_s), max(opened_s, made_s)
        parts_s = (began_s - acquired_s, made_s - began_s, linked_s - made_s, sent_s + delay_s - linked_s)
        self._alerts.extend((record.index, acquired_s, *parts_s, sent_s))
        record.fire_alerts += 1
