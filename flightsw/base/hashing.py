"""Hashes from CPython's own small modules. Importing `hashlib` loads OpenSSL, which holds 3.5 MiB of the budget."""

import sys
from _blake2 import blake2b
from _operator import _compare_digest as compare_digest  # which hmac exports

if sys.version_info >= (3, 12):
    from _sha2 import sha256
else:
    from _sha256 import sha256

__all__ = ["blake2b", "compare_digest", "sha256"]
