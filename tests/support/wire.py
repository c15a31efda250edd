"""A serial cable made of pseudo-terminals, which a test can spoil, block, unplug and plug in again."""

import contextlib
import os
import select
import threading
import tty


class Socket:
    """One pseudo-terminal, under a name that outlasts it as a USB device's does. `master` is the radio's side."""

    def __init__(self, path):
        self.path, self.radio, self.master = path, f"kiss:{path}", None
        self.plug()

    def plug(self):
        self.master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.path.symlink_to(os.ttyname(self._slave))

    def unplug(self):
        """Whatever it held is lost."""
        if self.master is not None:
            self.path.unlink()
            os.close(self.master)
            os.close(self._slave)
        self.master = None

    def read(self, timeout_s=0.05):
        return os.read(self.master, 4096) if select.select([self.master], [], [], timeout_s)[0] else b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unplug()


class Wire:
    """Joins the unit's port to the ground's. `spoil(data, upward)` may change what passes. `up` is the uplink."""

    def __init__(self, folder, spoil=lambda data, upward: data):
        self.unit, self.ground = Socket(folder / "unit-port"), Socket(folder / "ground-port")
        self.spoil, self.up, self._cut = spoil, bytearray(), threading.Event()
        self._thread = threading.Thread(target=self._carry, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cut.set()
        self._thread.join()
        self.unit.unplug()
        self.ground.unplug()

    def _carry(self):
        ends = {self.unit.master: self.ground.master, self.ground.master: self.unit.master}
        held = dict.fromkeys(ends, b"")
        for end in ends:
            os.set_blocking(end, False)
        while not self._cut.is_set():
            free, busy = [end for end in ends if not held[end]], [ends[end] for end in ends if held[end]]
            for end in select.select(free, busy, [], 0.05)[0]:
                data, upward = os.read(end, 4096), end == self.ground.master
                self.up += data * upward
                held[end] = self.spoil(data, upward)
            for end in ends:
                with contextlib.suppress(BlockingIOError):
                    held[end] = held[end][os.write(ends[end], held[end]) :]
