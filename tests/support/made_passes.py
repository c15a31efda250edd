"""Downlinks made packet by packet, with fires and ground exactly where a test wants them."""

import numpy as np

from flightsw.protocol import ccsds, packets
from flightsw.protocol.packets import Ground, PassFlag, Subject, Tier

START_S = 1_600_000_000
DAY_S = 86_400
PIXEL_DEG = 0.001  # about 111 m
PIXEL_M2 = 111.0**2


class MadePass:
    """A grid of latitude and longitude that is clear until told otherwise. `bytes(made)` is its downlink."""

    def __init__(self, days=0.0, shape=(100, 100), north=0.05, west=20.0, name="made", flags=0, number=None):
        self.start_us = round((START_S + days * DAY_S) * 1e6)
        self.number = number or round(days * 1000) + 1
        self.ground = np.full(shape, Ground.CLEAR, np.uint8)
        self.north, self.west, self._packets = north, west, []
        transform = dict(zip("abcdef", (PIXEL_DEG, 0, west, 0, -PIXEL_DEG, north), strict=True))
        self.add(
            packets.DESCRIPTION,
            lines=shape[0],
            width=shape[1],
            start_us=self.start_us,
            flags=PassFlag(flags),
            pixel_size_m=111,
            **{f"transform_{letter}": value for letter, value in transform.items()},
        )
        for subject, text in {Subject.NAME: name, Subject.CRS: "EPSG:4326", Subject.LABELS: "{}"}.items():
            self.text(subject, text)

    def add(self, kind, items=b"", **values):
        record = np.zeros(1, kind.dtype)
        identity = {"format_version": packets.FORMAT_VERSION, "pass_number": self.number}
        count = {"count": len(items) // kind.item_dtype.itemsize} if kind.items else {}
        for name, value in {**identity, "product_number": len(self._packets), **count, **values}.items():
            record[name] = value
        self._packets.append(ccsds.encode(100, 0, kind.service, kind.subtype, 0, record.tobytes() + items))
        return self

    def text(self, subject, text):
        data = text.encode()
        return self.add(packets.TEXT, data, subject=subject, total=len(data))

    def fire(self, top, left, height=1, width=1, **values):
        self.ground[top : top + height, left : left + width] = Ground.FIRE
        runs = np.array([(line, left, width) for line in range(height)], packets.FIRE.item_dtype).tobytes()
        unknown = dict.fromkeys(("peak_swir", "peak_mwir", "peak_thermal_k"), np.nan)
        defaults = {"tier": Tier.LIKELY, "basis": packets.Basis.NETWORK, "power_mw": 10, **unknown}
        return self.add(packets.FIRE, runs, **self._piece(top, left, height, width) | defaults | values)

    def scar(self, top, left, height, width):
        self.ground[top : top + height, left : left + width] = Ground.SCAR
        piece = np.zeros(1, packets.SCARS.item_dtype)
        for name, value in self._piece(top, left, height, width).items():
            piece[name] = value
        return self.add(packets.SCARS, piece.tobytes())

    def chip(self, line, column, data, part_bytes=200, lose=None):
        """Sends a 32 by 32 chip in parts, but for the one numbered `lose`."""
        place = {"line": line, "column": column, "top": line - 16, "left": column - 16, "total": len(data)}
        for number, offset in enumerate(range(0, len(data), part_bytes)):
            self.add(packets.CHIP, data[offset : offset + part_bytes], offset=offset, **place)
            if number == lose:
                self._packets[-1] = b""
        return self

    def covered(self, ground, where=np.s_[:]):
        self.ground[where] = ground
        return self

    def position(self, line, column):
        """The latitude and longitude of a pixel's centre."""
        return self.north - (line + 0.5) * PIXEL_DEG, (self.west + (column + 0.5) * PIXEL_DEG + 180) % 360 - 180

    def _piece(self, top, left, height, width):
        latitude, longitude = (round(angle * 1e6) for angle in self.position(top, left))
        place = {"line": top, "column": left, "latitude": latitude, "longitude": longitude}
        size = {"top": top, "left": left, "height": height, "width": width, "pixels": height * width}
        known = {"acquired_us": self.start_us, "confidence": 90, "footprint_m2": height * width * PIXEL_M2}
        return place | size | known | {"uncertainty_m": np.nan}

    def __bytes__(self):
        sent = len(self._packets)
        for top in range(0, len(self.ground), 100):
            band = self.ground[top : top + 100]
            starts = np.flatnonzero(np.diff(band.astype(np.int8), prepend=-1))
            coded = (
                (band.ravel()[starts].astype(int) << packets.RUN_LENGTH_BITS) + np.diff(starts, append=band.size) - 1
            )
            self.add(packets.MAP, coded.astype(">u2").tobytes(), line=top)
        data, self._packets = b"".join(self._packets), self._packets[:sent]
        return data


def write_downlinks(folder, passes):
    """Writes each pass as a downlink of its own, and returns their paths."""
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number}.bin" for number in range(len(passes))]
    for path, made in zip(paths, passes, strict=True):
        path.write_bytes(bytes(made))
    return paths
