"""What is inferred does not depend on which rows or files come first."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from widedeep.config.features import MAX_LENGTH
from widedeep.core import WideDeepError
from widedeep.data.inference.infer import infer_config
from widedeep.data.sources import open_source


@pytest.mark.slow
def test_words_before_many_numbers_do_not_make_them_categories(tmp_path):
    pd.DataFrame({"y": 0, "price": [f"ask {n % 12}" for n in range(1100)]}).to_csv(tmp_path / "a")
    pd.DataFrame({"y": 1, "price": np.arange(250_000) % 999 / 8}).to_csv(tmp_path / "b")
    for names in ("ab", "ba"):
        with pytest.raises(WideDeepError, match="'ask 0' is not a number"):
            infer_config([tmp_path / name for name in names], label="y")


def test_any_file_may_declare_a_column_categorical(tmp_path):
    table = pd.DataFrame({"y": [0, 1] * 20, "age": np.arange(40) % 7})
    table.to_parquet(tmp_path / "a")
    table.astype({"age": "category"}).to_parquet(tmp_path / "b")
    for names in ("ab", "ba"):
        config = infer_config([tmp_path / name for name in names], label="y").config
        assert config.features["age"].type == "categorical"


def test_a_long_vector_is_known_after_rows_that_have_none(tmp_path):
    vectors = pa.array([None, {"type": 0, "size": MAX_LENGTH + 1, "indices": [3], "values": [1.0]}])
    for name, rows in (("a", vectors[:1]), ("b", vectors[1:])):
        pq.write_table(pa.table({"v": rows}), tmp_path / name)
    for names in ("ab", "ba"):
        assert open_source([tmp_path / name for name in names]).vectors == {}
