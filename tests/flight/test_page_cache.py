import importlib.util
import os

import pytest

from flightsw.base import page_cache
from flightsw.base.memory import LINUX


@pytest.mark.skipif(not LINUX, reason="folios are Linux's")
def test_a_library_that_was_just_written_is_mapped_no_more_than_a_page_at_a_time(tmp_path, monkeypatch):
    (library := tmp_path / "fresh/libLarge.so").parent.mkdir()
    library.write_bytes(content := os.urandom(8 << 20))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(page_cache, "_LIBRARIES", {"fresh": ("lib*.so",), "not_installed": ("*",)})
    with library.open("rb") as file:
        if page_cache.mapped_per_fault_kib(file.fileno()) < 128:
            pytest.skip("this kernel or file system makes no large folios")
        page_cache.drop_large_folios()
        assert page_cache.mapped_per_fault_kib(file.fileno()) < 96 and file.read() == content


def test_the_patterns_find_the_libraries_that_are_installed(monkeypatch):
    probed = []
    monkeypatch.setattr(page_cache, "mapped_per_fault_kib", lambda descriptor: probed.append(descriptor) or 0)
    page_cache.drop_large_folios()
    runtimes = sum(bool(importlib.util.find_spec(name)) for name in ("ai_edge_litert", "tflite_runtime"))
    assert len(probed) >= (2 + runtimes) * LINUX
