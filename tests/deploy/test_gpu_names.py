"""The adapter can use only what the fake driver offers. Here all of that is looked up in the real libraries."""

import enum
import inspect
import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support import fake_gpu

pytestmark = pytest.mark.slow


def offered(owner, prefix=""):
    """Each public name of a fake, with its number of arguments if it is a function."""
    found = {}
    members = owner.__members__ if isinstance(owner, enum.EnumMeta) else vars(owner)
    for name, member in members.items():
        if name == "__init__" or not name.startswith("_"):
            found[prefix + name] = len(inspect.signature(member).parameters) if inspect.isfunction(member) else None
            if isinstance(member, type):
                found.update(offered(member, f"{prefix}{name}."))
    return found


def mismatches(python, bindings):
    real = json.loads(subprocess.check_output([python, Path(__file__).with_name("tensorrt_names.py"), bindings]))
    wanted = offered(fake_gpu.tensorrt)
    assert len(wanted) > 60 and real["IExecutionContext.set_tensor_address"] == [3]
    return [name for name, count in wanted.items() if name not in real or (count and count not in (real[name] or ()))]


@pytest.mark.parametrize("package", ["tensorrt-bindings==8.6.1", "tensorrt-cu12-bindings==10.3.0"])
def test_tensorrt_has_every_name_with_those_arguments(package, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path, package], check=True
    )
    assert mismatches(sys.executable, tmp_path / "tensorrt_bindings/tensorrt.so") == []


def test_so_have_the_bindings_that_the_environment_names():
    """For 8.5.2.2, JetPack's own version, whose only wheel is too large to fetch on every run."""
    if "FLIGHTSW_TENSORRT_SO" not in os.environ:
        pytest.skip("set FLIGHTSW_TENSORRT_SO to a tensorrt.so, and FLIGHTSW_TENSORRT_PYTHON to its Python")
    python = os.environ.get("FLIGHTSW_TENSORRT_PYTHON", sys.executable)
    assert mismatches(python, os.environ["FLIGHTSW_TENSORRT_SO"]) == []


def test_the_pinned_pycuda_documents_every_name(xavier_bundle):
    with tarfile.open(next(xavier_bundle.glob("wheels/pycuda-*"))) as archive:
        manual, wrapper = (
            archive.extractfile(next(name for name in archive.getnames() if name.endswith(file))).read().decode()
            for file in ("doc/driver.rst", "wrap_cudadrv.cpp")
        )
    documented, owner = set(), ""
    for indent, name in re.findall(r"^( *)\.\. (?:\w*method|function|class|exception) ?:: (\w+)", manual, re.M):
        documented.add(f"{owner}.{name}" if indent else name)
        owner = owner if indent else name
    wanted = {name for name in offered(fake_gpu.driver) if not name.endswith("__init__")}
    assert len(wanted) > 15 and wanted - documented == {"Stream.handle"}  # which only the source has
    assert re.search(r'\("Stream",[^;]*add_property\("handle"', wrapper)
