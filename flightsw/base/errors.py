"""The failures that a user can mend, and the exit status of each."""

from __future__ import annotations

from typing import Iterable

EXIT_OK = 0
EXIT_BAD_INPUT = 2
EXIT_BUDGET = 3
EXIT_NO_VERDICT = 4


class InputError(Exception):
    """Bad input or usage. The message names the cause in a line or two."""


class WrongTablesError(InputError):
    """The sensor's tables are not for the pass."""


class BudgetError(Exception):
    """The run cannot start within its budgets."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not one of `known`, with the nearest spelling."""
    import difflib  # only now, since a flight process has little memory to spare

    choices = sorted(known)
    nearest = difflib.get_close_matches(str(name), choices, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"
    return InputError(f"unknown {kind} {str(name)[:80]!r}; {hint}")


def require(condition: object, message: str) -> None:
    """Raises InputError(message) unless the condition holds."""
    if not condition:
        raise InputError(message)


def require_positive(section: object, *names: str) -> None:
    for name in names or vars(section):
        value = getattr(section, name)
        require(value is None or 0 < value <= 1e12, f"{name} must be positive, and at most 1e12")
