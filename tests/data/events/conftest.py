import pandas as pd
import pytest

from widedeep import api
from widedeep.data.events.converted import ConvertedEvents
from widedeep.data.sources import open_source

COLUMNS = {"user": "user", "item": "item", "time": "time"}


@pytest.fixture(scope="session")
def read_rows():
    """A folder's rows, with text decoded, and a missing history as an empty one."""

    def plain(value):
        if isinstance(value, list):
            return [plain(each) for each in value]
        return value.decode() if isinstance(value, bytes) else value

    def read(folder):
        source = open_source(folder)
        fields, rows = source.manifest.columns, []
        for batch in source.batches(fields, api.Config.from_dict(source.manifest.config).data):
            columns = {field.name: batch.wire(field.name).to_pylist() for field in fields}
            rows += [
                dict(zip(columns, map(plain, row), strict=True))
                for row in zip(*columns.values(), strict=True)
            ]
        return [row | {"history": row["history"] or []} for row in rows]

    return read


@pytest.fixture
def convert(tmp_path, read_rows):
    """Converts events, which may be tuples of a user, an item and a time."""

    class Converted:
        def __init__(self, events, **arguments):
            if isinstance(events, list):
                events = pd.DataFrame(events, columns=list(COLUMNS))
            folder = tmp_path / "shards"
            self.config = api.convert(events=events, output=folder, **COLUMNS | arguments).config
            self.rows = read_rows(folder)
            self.learned = ConvertedEvents.of(open_source(folder), self.config).learned()
            self.histories = {row["item"]: row["history"] for row in self.rows}

    return Converted
