"""SHA-256 from CPython's own small module. Importing `hashlib` loads OpenSSL, which holds 3.5 MiB of the budget."""

import sys

if sys.version_info >= (3, 12):
    from _sha2 import sha256
else:
    from _sha256 import sha256

__all__ = ["sha256"]
