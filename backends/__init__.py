"""The adapters: one for each inference runtime, and one for each board."""


class BackendError(Exception):
    """The runtime is missing, or cannot run this model. The message says how to mend it."""
