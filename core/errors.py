"""The one error class that users see, and the wording of messages."""

import difflib
from collections.abc import Callable, Iterable, Sequence


class WideDeepError(Exception):
    """A problem that the user can fix. The message says where it is and what to do."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest known name, or else lists some."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    shown = ", ".join(repr(candidate) for candidate in list(by_folded.values())[:30])
    return f"Choose from {shown}{', ...' if len(by_folded) > 30 else ''}."


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def printable(text: str, keep: str = "", spell: Callable[[str], str] | None = None) -> str:
    """Users' text with control characters spelled out, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    spell = spell or (lambda character: repr(character)[1:-1])
    return "".join(c if c.isprintable() or c in keep else spell(c) for c in text)


def escape(character: str) -> str:
    """In the form that Python and TOML share."""
    code = ord(character)
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"
