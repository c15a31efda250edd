"""A real filesystem small enough to fill."""

import contextlib
import os
import shutil
import subprocess

import pytest

needs_root = pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("mount"), reason="mounting a tmpfs needs root")


class SmallDisk:
    def __init__(self, path):
        self.path = path

    def leave_free(self, free_bytes):
        """Another program takes all of the disk but that much; with None, it gives it all back."""
        filler = self.path / "filler"
        filler.write_bytes(b"")
        if free_bytes is not None:
            filler.write_bytes(bytes(max(shutil.disk_usage(self.path).free - free_bytes, 0)))


@contextlib.contextmanager
def small_disk(folder, size_mib=3):
    folder.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size_mib}m", "tmpfs", folder], capture_output=True)
    if mounted.returncode:
        pytest.skip(f"this machine does not let a tmpfs be mounted: {mounted.stderr.decode().strip()}")
    try:
        yield SmallDisk(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
