"""Tells a misspelled feature from a key that means something else. All clients tell them alike."""

import functools
import re

from widedeep.core.names import normalize_name

_LONGEST_NAME = 1000


def is_near_miss(key: str, feature: str) -> bool:
    """Whether two names differ only in how their words are joined, or by a slip within words."""
    if len(key) > _LONGEST_NAME:
        return False
    given, wanted = _words(key), _words(feature)
    if "".join(given) == "".join(wanted):
        return bool(given)
    return len(given) == len(wanted) and all(
        _is_slip(*pair, len(given) > 1) for pair in zip(given, wanted, strict=True)
    )


@functools.lru_cache(maxsize=4096)
def _words(name: str) -> list[str]:
    apart = re.sub("([a-z])([A-Z])", r"\1_\2", name)
    return re.findall("[0-9]+|[^0-9 _.-]+", normalize_name(apart))


def _is_slip(a: str, b: str, among_words: bool) -> bool:
    """Numbers, short words and first letters tell names apart: price2, src_ip, height."""
    if a == b or a[0] in "0123456789":
        return a == b
    a, b = sorted((a, b), key=len)
    at = next((at for at in range(len(a)) if a[at] != b[at]), len(a))
    if len(a) < len(b):
        return at > 0 and len(b) >= 4 and a[at:] == b[at + 1 :]
    if a[at + 1 :] == b[at + 1 :]:
        return at > 0 and len(b) >= (4 if among_words else 5)
    is_swap = a[at : at + 2] == b[at : at + 2][::-1] and a[at + 2 :] == b[at + 2 :]
    return is_swap and len(b) >= (3 if at else 4)
