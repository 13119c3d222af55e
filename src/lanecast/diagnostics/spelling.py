"""The hint for a misspelt name."""

import difflib
from collections.abc import Iterable

_LONGEST = 100  # Comparing takes time that grows with the square of a name's length.


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    close = difflib.get_close_matches(name[:_LONGEST], known, 1)
    return f"did you mean '{close[0]}'?" if close else None
