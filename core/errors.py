"""The one error class that users see."""

import difflib
from collections.abc import Iterable


class WideDeepError(Exception):
    """A problem that the user can fix. The message says where it is and what to do."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest known name, or else lists some."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    shown = ", ".join(repr(candidate) for candidate in list(by_folded.values())[:30])
    return f"Choose from {shown}{', ...' if len(by_folded) > 30 else ''}."
