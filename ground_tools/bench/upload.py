"""Makes a bundle, a profile or a table into one file, and sends it to a unit's staging folder."""

from __future__ import annotations

import dataclasses
import json
import random
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml

from flightsw import telecommands
from flightsw.base.errors import InputError, require
from flightsw.bench.link import LinkError
from flightsw.bundle import MANIFEST, Bundle
from flightsw.config.calibration import Calibration
from flightsw.config.loading import load_profile
from flightsw.flat_zip import MAX_UNPACKED_BYTES
from flightsw.protocol.reports import Failure, RefusalError
from flightsw.uplink import archive, staging
from ground_tools.bench.cfdp_sender import send_file
from ground_tools.bench.commander import Commander, refusal

MAX_LOSS = 0.8
_MAX_PDU_BYTES = 4096


def upload(client: Commander, path: Path, loss: float, progress: Callable[[int, int], object]) -> str:
    """Returns the name by which to activate it. `loss` is the share of PDUs to drop each way, as a poor link would."""
    require(0 <= loss <= MAX_LOSS, f"--loss must be 0 to {MAX_LOSS}")
    with tempfile.TemporaryDirectory(prefix="flightsw-upload-") as scratch:
        try:
            files = _as_files(path, Path(scratch))
            for file, name in files:  # as the unit will, but before the link is spent
                staging.check_name_and_size(name, file.stat().st_size)
                staging.check_content(file, name)
        except InputError as error:
            raise refusal(getattr(error, "code", Failure.CORRUPT), f"not sent: {error}") from None
        chance = random.Random(0)

        def exchange(pdus: Sequence[bytes]) -> list[bytes]:
            answers = client.exchange([pdu for pdu in pdus if chance.random() >= loss])
            return [pdu for pdu in answers if chance.random() >= loss]

        max_pdu_bytes = min(client.max_packet_bytes - telecommands.PDU_OVERHEAD_BYTES, _MAX_PDU_BYTES)
        while files:
            try:
                send_file(*files[0], exchange, max_pdu_bytes, progress)
                del files[0]
            except LinkError:
                client.reconnect("The same command will go on from where this one stopped")
        return Path(name).stem


def _as_files(path: Path, scratch: Path) -> list[tuple[Path, str]]:
    """Returns each file to send, and its name on the unit. A profile goes after its tables."""
    path = path.parent if path.name == MANIFEST else path
    if path.is_dir():
        bundle = Bundle.load(path)
        size_bytes = sum((path / name).stat().st_size for name in bundle.manifest.sha256)
        if size_bytes > MAX_UNPACKED_BYTES:
            raise RefusalError(Failure.TOO_LARGE, f"{path} is over the limit of {MAX_UNPACKED_BYTES >> 20} MiB")
        archive.pack(bundle, scratch / "bundle.zip")
        return [(scratch / "bundle.zip", (path.resolve() if path.name in ("", "..") else path).name + staging.BUNDLE)]
    path.stat()
    if path.suffix.lower() in (".yaml", ".yml"):
        return _whole_profile(path, scratch / "profile.yaml")
    if path.suffix.lower() == staging.CALIBRATION:
        Calibration.read(path)
    return [(path, path.stem + path.suffix.lower())]


def _whole_profile(path: Path, whole: Path) -> list[tuple[Path, str]]:
    """Writes the profile with all that it extends. It names its model and tables as the unit will know them."""
    profile, tables = load_profile(path.absolute()), []
    if calibration := profile.read_calibration():
        name = f"calibration-{calibration.sha256[:12]}{staging.CALIBRATION}"
        tables.append((Path(str(profile.sensor.calibration)), name))
        profile = dataclasses.replace(profile, sensor=dataclasses.replace(profile.sensor, calibration=name))
    if Path(profile.model).is_absolute():
        profile = dataclasses.replace(profile, model=Bundle.load(profile.bundle_folder()).manifest.name)
    document = dataclasses.asdict(dataclasses.replace(profile, costs=None))  # costs only serve the simulated clock
    whole.write_text(yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False, default_flow_style=None))
    return [*tables, (whole, path.stem + staging.PROFILE)]
