"""Frees NumPy's docstrings, which hold over a MiB of a flight process's budget and which it never reads.

`python -OO` does the same, but only for a user who knows to ask, and with bytecode that pip does not write.
"""

from __future__ import annotations

import gc
import sys
from types import FunctionType, ModuleType

#: These only give docstrings to NumPy's compiled functions, in NumPy 2 and in NumPy 1.
_DOCSTRING_MODULES = ("numpy._core._add_newdocs", "numpy.core._add_newdocs")


def import_numpy_without_docstrings() -> None:
    """Call it first, so that the modules imported later fill the space."""
    for name in _DOCSTRING_MODULES:
        sys.modules[name] = ModuleType(name)
    import numpy as np

    for each in gc.get_objects():
        if type(each) is FunctionType and each.__doc__ and (each.__module__ or "").startswith("numpy"):
            constants = each.__code__.co_consts
            if constants and constants[0] is each.__doc__:
                each.__code__ = each.__code__.replace(co_consts=("", *constants[1:]))
            each.__doc__ = None
    for each in vars(np).values():
        if type(each) is type(np.sum):  # a wrapper, which shares its function's docstring
            each.__doc__ = None
