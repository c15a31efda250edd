"""Units in processes of their own, and a cable between bench and unit that a test can slow or cut."""

import contextlib
import json
import shutil
import socket
import subprocess
import sys
import threading
import time

from flightsw.bench.link import parse_address
from tests.support.synthetic import PROFILE

#: No budget here can be broken by a busy machine.
PATIENT = ("source.buffer_lines=1e7", "budgets.inference_latency_ms=60000", "budgets.watchdog_ms=120000")


def flags(bundle, *sets):
    return [f"--profile={PROFILE}", *(f"--set={setting}" for setting in (f"model={bundle}", *PATIENT, *sets))]


def variant(bundle, folder, name=None, threshold_percent=50):
    """A copy of a bundle, named for its folder."""
    shutil.copytree(bundle, folder)
    manifest = json.loads((folder / "bundle.json").read_text())
    manifest["name"] = name or folder.name
    manifest["heads"][0]["targets"][0]["threshold_percent"] = threshold_percent
    (folder / "bundle.json").write_text(json.dumps(manifest))
    return folder


@contextlib.contextmanager
def serving(state, *arguments, prefix=(), env=None, program=("-m", "flightsw")):
    """Yields the process, with its `address`."""
    command = [*prefix, sys.executable, *program, "serve", "--listen=127.0.0.1:0", f"--state-dir={state}"]
    with subprocess.Popen([*command, *arguments], stdout=subprocess.PIPE, text=True, env=env) as unit:
        try:
            unit.address = unit.stdout.readline().split()[-1]
            yield unit
        finally:
            unit.kill()


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Cable:
    """Relays loopback connections to a unit, and keeps what the bench sent."""

    def __init__(self, unit_address, bytes_per_s=None):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.bytes_per_s, self.carried, self.connections = bytes_per_s, bytearray(), []
        threading.Thread(target=self._accept, args=(parse_address(unit_address),), daemon=True).start()

    def cut(self, index):
        for end in self.connections[index]:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for end in (self._listener, *(end for ends in self.connections for end in ends)):
            end.close()

    def _accept(self, unit):
        with contextlib.suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(unit)
                self.connections.append(ends)
                for source, sink in (ends, ends[::-1]):
                    threading.Thread(target=self._carry, args=(source, sink, source is ends[0]), daemon=True).start()

    def _carry(self, source, sink, upward):
        with contextlib.suppress(OSError):
            while data := source.recv(8192):
                if upward:
                    self.carried += data
                    time.sleep(len(data) / self.bytes_per_s if self.bytes_per_s else 0)
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
