"""Hashes from CPython's own small modules. Importing `hashlib` loads OpenSSL, which holds 3.5 MiB of the budget."""

import sys
from _blake2 import blake2b

if sys.version_info >= (3, 12):
    from _sha2 import sha256
else:
    from _sha256 import sha256

__all__ = ["blake2b", "sha256"]
