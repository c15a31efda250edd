"""No kernel runs interpreted, or compiled from an older source."""

import importlib
import shutil
from pathlib import Path

import pytest

from flightsw.base import kernels
from flightsw.gate import mask_kernel

NAME = mask_kernel.__name__.replace("_checked", "")


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A copy of one kernel's source, where the finder looks for it."""
    monkeypatch.setattr(kernels, "_PACKAGE", tmp_path)
    monkeypatch.delenv("FLIGHTSW_CHECK_BOUNDS", raising=False)
    (tmp_path / "gate").mkdir()
    source = Path(mask_kernel.__file__).with_name("mask_kernel.py")
    return Path(shutil.copy(source, tmp_path / "gate"))


def test_every_kernel_and_its_twin_load_compiled():
    root = Path(kernels.__file__).parents[2]
    sources = list((root / "flightsw").rglob("*_kernel.py"))
    assert sources
    for source in sources:
        kernel = importlib.import_module(".".join(source.relative_to(root).with_suffix("").parts))
        assert kernel.__file__.endswith(".so")
        assert "_checked" in Path(kernels.checked(kernel).__file__).name


def test_a_kernel_that_is_not_compiled_is_refused(copy):
    with pytest.raises(kernels.KernelError, match=r"not compiled.*C compiler"):
        kernels.KernelFinder.find_spec(NAME, None)


def test_a_kernel_older_than_its_source_is_refused(copy):
    copy.write_text(copy.read_text() + "# edited\n")
    with pytest.raises(kernels.KernelError, match="has changed since it was compiled"):
        kernels._Loader(NAME, mask_kernel.__file__).exec_module(mask_kernel)
