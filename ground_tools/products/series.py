"""Writes the alerts and incidents of a long series of passes, holding one pass at a time."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ground_tools.decode import DecodedPass
from ground_tools.decode.chips import CHIPS
from ground_tools.incidents import Incident, Tracker
from ground_tools.incidents import files as incident_files
from ground_tools.products.chart import alert_properties
from ground_tools.products.writers import CSV, GEOJSON, alert_files, write_chips

#: It also fills the folders `chips` and `cap`.
SERIES_PRODUCTS = (GEOJSON, CSV, incident_files.GEOJSON, incident_files.KML, incident_files.HOT_SPOTS)


class SeriesWriter(contextlib.ExitStack):
    """Takes passes in order of acquisition. The files and `incidents` are complete once its block has ended."""

    def __init__(self, out: Path) -> None:
        super().__init__()
        incident_files.check_hot_spots(out)
        self.incidents: list[Incident] = []
        self._out, self._tracker = out, Tracker()
        write_chips(out, [])
        incident_files.remove_messages(out)
        self._add_alerts = self.enter_context(alert_files(out))
        self.push(self._finish)

    def add(self, decoded: DecodedPass) -> None:
        joined = zip(alert_properties(decoded), self._tracker.add(decoded), strict=True)
        self._add_alerts(alert | {"incident": incident_id} for alert, incident_id in joined)
        for chip in decoded.chips:
            (self._out / CHIPS).mkdir(exist_ok=True)
            (self._out / chip.path).write_bytes(chip.png)

    def _finish(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self.incidents = incident_files.write_incidents(self._out, self._tracker.incidents())
            incident_files.write_hot_spots(self._out, self.incidents)
