"""Gives a refused cell the fix that works in this run, where the usual one would not."""

from collections.abc import Iterator
from contextlib import contextmanager

from widedeep.config import Config
from widedeep.core import Fault, WideDeepError
from widedeep.core.names import spelled_as
from widedeep.data.locations import RefusedCell

_OF_KIND = (Fault.NOT_NUMBER, Fault.NOT_WHOLE, Fault.WRONG_KIND)


@contextmanager
def advising(group: str | None, parent: Config | None) -> Iterator[None]:
    """`parent` is the config that a warm start goes on from."""
    try:
        yield
    except RefusedCell as error:
        column = spelled_as(error.column or "", [*(parent.features if parent else ()), group or ""])
        is_unusual = error.fault in _OF_KIND and "data.decimal" not in str(error)
        if is_unusual and column == group:
            kind = "int64" if "must be 'bytes'" in error.finding else "bytes"
            fix = f"If the group's ids have changed their kind, add --set data.group_kind={kind}"
        elif is_unusual and parent and column in parent.features:
            fix = (
                "Correct it; or, if it means missing, add it to data.missing. A warm start keeps "
                f"this feature as {parent.features[column].kind}, so if its values have changed "
                "their kind, train afresh, with --label and without --warm_start."
            )
        else:
            raise
        raise WideDeepError(f"{error.finding} {fix}") from None
