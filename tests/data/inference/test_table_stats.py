import pyarrow as pa
import pytest

from widedeep.config import DataConfig
from widedeep.data.inference.table_stats import TableStats
from widedeep.data.sources import open_source


@pytest.mark.parametrize(("cell_bytes", "sampled"), [(12, 6000), (4092, 4096)])
def test_the_sample_holds_at_most_16_mib(cell_bytes, sampled):
    # With its offset, a long cell takes 4 KiB.
    source = open_source(pa.table({"text": ["a" * cell_bytes] * 6000}), DataConfig())
    stats = TableStats(source.chunks(["text"]), DataConfig(), typed=False)
    assert (stats.rows, len(stats.sample("text"))) == (6000, sampled)
