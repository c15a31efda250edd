"""Prints, as JSON, each public name in the real bindings with the argument counts that it takes (null if unstated).

`python tensorrt_names.py PATH/tensorrt.so` needs gcc and binutils but no GPU: NVIDIA's libraries are replaced by empty
ones of the same names, which is enough to import the bindings and not to call them.
"""

import ctypes
import importlib.util
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path


def load_empty_libraries(bindings, folder):
    listing = subprocess.check_output(["objdump", "--private-headers", "--dynamic-syms", bindings], text=True)
    # The C and C++ libraries give their symbols versions, in brackets; what is left is Python's or NVIDIA's.
    wanted = re.findall(r"^0+ +D[FO]?\s+\*UND\*\s+0+\s+(?:Base\s+)?(\w+)$", listing, re.MULTILINE)
    source = "".join(f"int {name}(void) {{ return 0; }}\n" for name in wanted if not name.lstrip("_").startswith("Py"))
    for name in re.findall(r"NEEDED\s+(libnv\S+)", listing):
        command = ["gcc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", folder / name, "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        ctypes.CDLL(str(folder / name))


def argument_counts(function):
    """From the signatures that pybind11 puts in a docstring, one for each overload; `self` counts."""
    counts = set()
    name = re.escape(getattr(function, "__name__", "?"))
    for arguments in re.findall(rf"^(?:\d+\. )?{name}\((.*)\) ->", function.__doc__ or "", re.MULTILINE):
        total = len(re.findall(r"(?:^|, )\w+: ", arguments))
        counts.update(range(total - arguments.count(" = "), total + 1))
    return sorted(counts) or None


def names(owner, prefix="", depth=3):
    found = {}
    for name in dir(owner):
        if name == "__init__" or not name.startswith("_"):
            member = getattr(owner, name)
            found[prefix + name] = argument_counts(member) if callable(member) else None
            if isinstance(member, type) and depth > 1:
                found.update(names(member, f"{prefix}{name}.", depth - 1))
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        load_empty_libraries(sys.argv[1], Path(scratch))
    specification = importlib.util.spec_from_file_location("tensorrt", sys.argv[1])
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    (package,) = Path(sys.argv[1]).parent.glob("__init__.py")
    aliases = dict.fromkeys(re.findall(r"^(\w+) = ", package.read_text(), re.MULTILINE))
    print(json.dumps({**aliases, **names(module)}))
