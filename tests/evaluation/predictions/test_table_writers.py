import csv
import gzip
import json
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from widedeep.core import WideDeepError
from widedeep.evaluation.predictions.writers import writer_for

FORMULAS = ["=1+1", "+1 555", "-2+3", "@SUM(A1)", "\tx", "\rx", " =1", "-1\n=2"]
HARMLESS = ["-3.5", "+1e-3", "a=b", "<=50K", 'say "hi", twice\n', "007", "年龄"]
TYPED = pa.table(
    {
        "id": [2**63 - 1, None],
        "x": [0.1, float("inf")],
        "price": [Decimal("1.10"), None],
        "at": [datetime(2024, 1, 2, 3, 4, 5, 6), None],
        "tags": [[b"=a", b"b"], []],
        "text": ["=1+1", ""],
    }
)


def write(path, *tables, raw=False):
    writer_for(path, raw)(tables, path)
    return path


def csv_rows(path, opener=open):
    with opener(path, "rt", newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_csv_escapes_formulas_in_cells_and_headers_unless_raw(tmp_path):
    tables = pa.table({"=head": FORMULAS}), pa.table({"=head": HARMLESS})
    escaped = ["'=head", *("'" + text for text in FORMULAS), *HARMLESS]
    assert csv_rows(write(tmp_path / "a.csv", *tables)) == [[text] for text in escaped]
    raw = csv_rows(write(tmp_path / "a.CSV.gz", *tables, raw=True), gzip.open)
    assert raw == [[text] for text in ["=head", *FORMULAS, *HARMLESS]]


def test_csv_holds_lists_as_json(tmp_path):
    assert csv_rows(write(tmp_path / "a.csv", TYPED))[1] == [
        *("9223372036854775807", "0.1", "1.10", "2024-01-02 03:04:05.000006"),
        *('["=a", "b"]', "'=1+1"),
    ]


def test_parquet_keeps_types_and_values(tmp_path):
    found = pq.read_table(write(tmp_path / "a.parquet", TYPED[:1], TYPED[1:]))
    assert (found.to_pylist(), found["price"].type) == (TYPED.to_pylist(), TYPED["price"].type)


def test_json_lines_keep_values_and_are_strict_json(tmp_path):
    lines = write(tmp_path / "a.jsonl", TYPED).read_text().splitlines()
    assert [list(json.loads(line, parse_constant=pytest.fail).values()) for line in lines] == [
        [2**63 - 1, 0.1, "1.10", "2024-01-02T03:04:05.000006", ["=a", "b"], "=1+1"],
        [None, "Infinity", None, None, [], ""],
    ]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_bytes_that_are_no_text_are_not_mangled(tmp_path, name):
    with pytest.raises(WideDeepError, match=r"'id' holds .* not UTF-8 text\. Write Parquet"):
        write(tmp_path / name, pa.table({"id": [b"ok", b"\xff"]}))


def test_an_unknown_ending_is_refused():
    with pytest.raises(WideDeepError, match=r"End its name in \.csv"):
        writer_for("scores.xlsx", raw=False)
