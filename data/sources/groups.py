"""Picks the column that names a row's request, in data that brings its own."""

from widedeep.core.schema import REQUEST_ID
from widedeep.data.decoding import Examples
from widedeep.data.sources.base import Source
from widedeep.data.sources.tfrecords import ExampleSource


def group_in(source: Source, trained: str | None) -> str | None:
    """A model's or a config's group, unless the source lacks it and has request ids instead.

    A client's log has such ids, as has a table made of one. Lists need no group to be given.
    """
    if not trained:
        return source.own_group
    return REQUEST_ID if _has_request_ids(source) and not source.has_column(trained) else trained


def _has_request_ids(source: Source) -> bool:
    if source.manifest or not isinstance(source, ExampleSource):
        return source.has_column(REQUEST_ID)
    records, locations = next(source.records())  # to know all keys would take a whole pass
    with locations.locating_errors():
        return REQUEST_ID in Examples(records[:1]).names
