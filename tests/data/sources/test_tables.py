"""A table as people really save it gives the clean table's values, or a message."""

import bz2
import gzip
import io
import json
import lzma
import sys
import zipfile
import zlib
from datetime import date, datetime

import fsspec
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather, orc

from widedeep.config import DataConfig
from widedeep.core import Field, WideDeepError
from widedeep.data.inference.infer import infer_config
from widedeep.data.sources import delimited, json_rows
from widedeep.data.sources.opening import open_source

CLEAN = 'age,city,y\n31,Paris,no\n,"Austin, TX",yes\n45,Köln,no\n'
EXPECTED = {
    "age": [31, None, 45],
    "city": [b"Paris", b"Austin, TX", "Köln".encode()],
    "y": [b"no", b"yes", b"no"],
}
TABS = "age\tcity\ty\n31\tParis\tno\n\tAustin, TX\tyes\n45\tKöln\tno\n"
JSON_LINES = (
    '{"age": 31, "city": "Paris", "y": "no"}\n\n{"y": "yes", "city": "Austin, TX"}\n'
    '{"age": "45", "city": "K\\u00f6ln", "y": "no"}'
)


def zipped(*members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in members:
            archive.writestr(name, CLEAN)
    return file.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def written_by(write):
    write(
        pa.table(EXPECTED).cast(pa.schema({"age": "int64", "city": "string", "y": "string"})),
        file := io.BytesIO(),
    )
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


CELLS = [["age", "city", "y"], [31, "Paris", "no"], [None, "Austin, TX", "yes"], [45, "Köln", "no"]]
OBJECTS = [dict(zip(CELLS[0], row, strict=True)) for row in CELLS[1:]]
FORMS = {
    "clean": CLEAN,
    "tabs": TABS,
    "semicolons": TABS.replace("\t", ";"),
    "pipes": TABS.replace("\t", "|"),
    "double colons": TABS.replace("\t", "::"),
    "double colons and quotes": TABS.replace("\t", "::").replace("Paris", '"Paris"'),
    "a CR too many": CLEAN.replace("\n", "\r\r\n"),
    "lines of a title": "People\n2024\nBy age\nA draft\n" + CLEAN,
    "pairs as the title": "City,all\nYear,2024\nRows,3\nBy,Ann\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + TABS.replace("\t", ";"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": TABS.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "spaces": 'age, city, y\n31, Paris, no\n ?, "Austin, TX", yes\n45 , Köln , no\n',
    "all quoted": '"age","city","y"\n"31","Paris","no"\n"","Austin, TX","yes"\n45,Köln,no\n',
    "empty rows": "\n" + CLEAN.replace("no\n", "no\n\n,,\n  \n"),
    "empty rows of tabs": TABS.replace("no\n", "no\n\t\t\n"),
    "title": "People, 2024\n\n" + CLEAN,
    "a time as the title": "2024-01-31 10:00\n" + CLEAN,
    "a dotted time as the title": "31.01.2024 10:00:00\n" + CLEAN,
    "padded title": "People,,\n,,\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "header again": CLEAN.replace("45", "age,city,y\n45"),
    "marker": CLEAN.replace("\n,", "\nN/A,"),
    "pandas floats": CLEAN.replace("31", "31.0"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped("a.csv"),
    **{f"zlib {level}": zlib.compress(CLEAN.encode(), level) for level in (0, 3, 9)},
    "zlib with a small window": zlib.compress(CLEAN.encode(), wbits=10),
    "comments": "# People, all of them, 2024\n# by age, city, y\n" + CLEAN,
    "R's row names": 'age,city,y\n"1",31,Paris,no\n"2",NA,"Austin, TX",yes\n"3",45,Köln,no\n',
    "workbook": workbook(People=CELLS),
    "workbook with a title": workbook(Notes=[["a"]], People=[["People"], [], *CELLS], Empty=[]),
    "workbook with notes": workbook(Notes=[["a"], ["b"]], People=CELLS),
    "Feather": written_by(feather.write_feather),
    "ORC": written_by(orc.write_table),
    "Polars' Feather": written_by(lambda table, file: pl.from_arrow(table).write_ipc(file)),
    "Arrow stream": written_by(lambda table, file: pl.from_arrow(table).write_ipc_stream(file)),
    "JSON array": json.dumps(OBJECTS),
    "indented JSON array": "\ufeff" + json.dumps(OBJECTS, indent=2) + "\n",
    "JSON Lines": JSON_LINES,
    "gzip JSON Lines": gzip.compress(JSON_LINES.encode()),
    "Parquet": parquet(
        age=[31.0, None, 45.0],
        city=pa.array(["Paris", "Austin, TX", "Köln"]).dictionary_encode(),
        y=EXPECTED["y"],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_values(write, read_wire, form):
    assert read_wire(write("data", FORMS[form])) == EXPECTED


def test_columns_are_picked_by_name_in_each_file(write, read_wire):
    config = infer_config(write("in/a.csv", CLEAN), label="y").config
    other = write("in/b/c.csv", "aaa_id,Y , CITY,Age\n9,yes,Rome,60\n")
    write("in/_SUCCESS", "")
    write("in/README.md", "# Notes")
    assert read_wire(other, config) == {"age": [60], "city": [b"Rome"], "y": [b"yes"]}
    assert read_wire(other.parents[1], config)["age"] == [31, None, 45, 60]
    assert read_wire(other.parents[1] / "**/*.csv", config)["age"] == [31, None, 45, 60]


@pytest.mark.parametrize(
    ("content", "setting"),
    [
        (CLEAN.partition("\n")[2], "data.columns=age,city,y"),
        (CLEAN, "data.columns=age,city,y"),
        (CLEAN.encode("cp1252"), "data.encoding=cp1252"),
        (CLEAN.encode("utf-16"), "data.encoding=utf-16"),
        (TABS.replace("\t", "~"), "data.separator=~"),
        (TABS.replace("\t", "::"), "data.separator=::"),
        (TABS.replace("\t", "~|~"), "data.separator=~|~"),
        ("age,y\n1,no\n" + CLEAN + CLEAN.partition("\n")[0], "data.skip_lines=2"),
        (CLEAN.replace('"', "'"), "data.quote='"),
        ("a,b,c\n" + CLEAN, "data.skip_lines=1"),
        (CLEAN.replace("\n,", "\n-999,"), "data.missing=-999"),
    ],
)
def test_a_config_key_settles_the_rest(write, read_wire, content, setting):
    assert read_wire(write("t.csv", content), overrides=[setting]) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\nold,Rome,no\n", r"row 4 \(line 6\), column 'age': 'old' is not a number"),
        (CLEAN + "1,Rome\n", "line 5: 2 cells, but there are 3"),
        (CLEAN + "1,Rome,Italy,no\n", "line 5: 4 cells"),
        (CLEAN + '1,Rome,"no\n2,Oslo,no\n', "line 5: a quote is unclosed"),
        ("x;y\n1,5;a\n2,25;b\n", "row 1 .*'1,5' is not a number.*data.decimal"),
        ('x,y\n"1,234.5",a\n7,b\n', "'1,234.5' is not a number.*thousands"),
        (CLEAN + "1,Rome,yes.\n", r"row 4 .*'yes\.' looks like the class 'yes'"),
        (CLEAN.encode("cp1252"), "line 4: the byte 0xf6 is not utf-8.*data.encoding"),
        (CLEAN.encode("utf-16"), "data.encoding"),
        (CLEAN.partition("\n")[2], "line 1 looks like data.*data.columns"),
        ("Ages\n1,0,4\n2,1,9\n3,0,7\n", "line 2 looks like data.*a,b,c --set data.skip_lines=1"),
        ("age,y\n1,no\n" + CLEAN, "2 cells from line 1, but 3 at line 3.*data.skip_lines=2"),
        ("x,y\n1,0\n2,1\n3,0\n" + "4,1,7\n5,0,8\n" * 9, "2 cells from line 1, but 3 at line 5"),
        ("y\n1\n0\n1\n" + CLEAN + "9,Rome,no\n" * 2, "1 cells from line 1, but 3 at line 5"),
        (CLEAN.replace("city", "age"), "2 columns named 'age'"),
        ("age,y\n", "has no rows"),
        ("", "has no rows"),
        ("\n\n", "has no rows"),
        (gzip.compress(CLEAN.encode())[:-9], "truncated"),
        (FORMS["Parquet"][:-9], "truncated"),
        (zipped("a.xml", "b.xml"), "spreadsheet"),
        (JSON_LINES + "\n{", "line 5: not valid JSON"),
        ('[{"y": 1}, 2]', "row 2: not an object"),
        ('[{"y": 1}, {"y": 2}', "row 3: not valid JSON, or cut off"),
        ('[{"y": 1}]\n[{"y": 2}]', "row 2: not valid JSON"),
        ('{"y": {"0": 1, "1": 0}, "x": {"0": 3, "1": 4}}', "no column 'y'.*orient='records'"),
        ("1 1:0.5 3:1\n0 2:1\n", "in libsvm format"),
        ("2 qid:7 1:0.5 # doc\n", "in libsvm format"),
        (b"Obj\x01\x04\x14avro.codec", "an Avro file"),
        ("% iris\n@RELATION iris\n", "an ARFF file"),
        (FORMS["Feather"][:-9], "truncated"),
        (FORMS["ORC"][:-9], "truncated"),
        ("People, all of them, 2024\n" + CLEAN, "no column 'y'.*data.skip_lines=1"),
        ("x,y\n1.25,3,a\n2.75,4,b\n3.25,5,a\n", "the header has 2 names, but the rows have 3"),
        ('{"y": ' + "[" * 100_000, "line 1: not valid JSON"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and "\n" not in value else "",
)
def test_what_is_ambiguous_or_broken_is_refused(write, read_wire, content, message):
    with pytest.raises(WideDeepError, match=rf"t\.csv.*{message}"):
        read_wire(write("t.csv", content))


def test_decimal_commas_can_be_declared(write, read_wire):
    path = write("t.csv", "x;y\n1,5;a\n2;b\n")
    assert read_wire(path, overrides=["data.decimal=,"])["x"] == [1.5, 2.0]


def test_quoted_line_breaks_may_straddle_blocks(write, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 7)
    path = write("t.csv", "n,text\n" + "".join(f'{n},"a\n\n""b"""\n{n},c\n' for n in range(20)))
    batches = list(open_source(path).batches([], DataConfig(), keep=["text"]))
    assert [t for b in batches for t in b.kept["text"].to_pylist()] == ['a\n\n"b"', "c"] * 20
    assert batches[-1].locate(len(batches[-1]) - 1).endswith("row 40 (line 81)")


@pytest.mark.parametrize(
    "content",
    [
        "user id,编号.zip,y\n9007199254740993,007,a\n,7,b\n9007199254740992,7,b\n",
        '{"user id":9007199254740993,"编号":{"zip":"007"},"y":"a"}\n{"编号":{"zip":7},"y":"b"}\n'
        '{"user id":9007199254740992.0,"编号":{"zip":7.0},"y":"b"}\n',
        parquet(
            **{
                "user id": [2**53 + 1, None, 2**53],
                "编号": [{"zip": z} for z in ("007", "7", "7")],
            },
            y=["a", "b", "b"],
        ),
    ],
    ids=["csv", "jsonl", "parquet"],
)
def test_ids_never_pass_through_floats(write, read_wire, content):
    columns = read_wire(write("t", content))
    assert columns["user id"] == [2**53 + 1, None, 2**53]
    assert columns["编号.zip"] == [b"007", b"7", b"7"]


def test_long_keys_make_small_batches_that_know_their_rows(write):
    name = "k" * 100_000
    source = open_source(write("t.csv", f"{name},n\n" + "".join(f"1,{n}\n" for n in range(500))))
    batches = list(source.batches([Field(name=name, kind="int64")], DataConfig(), ["n"]))
    assert max(batch.examples.nbytes for batch in batches) < 10 << 20
    assert [int(n) for b in batches for n in b.kept["n"].to_pylist()] == list(range(500))
    assert batches[-1].locate(len(batches[-1]) - 1).endswith("row 500 (line 501)")


def test_partition_folders_are_columns(write, read_wire):
    write("t/y=a%20b/part-0.parquet", parquet(x=[1]))
    folder = write("t/y=c/part-0.parquet", parquet(x=[2])).parents[1]
    assert read_wire(folder) == {"x": [1, 2], "y": [b"a b", b"c"]}


def test_kept_columns_are_as_stored_and_of_one_type(write):
    write("t/a.jsonl", '{"id": 9007199254740993, "x": 1}')
    folder = write("t/b.jsonl", '{"id": 0.5, "x": 2}\n{"x": 3}').parent
    batches = open_source(folder).batches(
        [Field(name="x", kind="float")], DataConfig(), ["id", "x"]
    )
    kept = pa.concat_tables(batch.kept for batch in batches)
    assert kept.to_pydict() == {"id": ["9007199254740993", "0.5", None], "x": [1, 2, 3]}


def test_a_missing_column_or_path_is_named(write, read_wire, tmp_path):
    config = infer_config(write("a.csv", CLEAN), label="y").config
    for content in ("agee,city,y\n1,a,no\n", '{"agee": 1, "city": "a", "y": "no"}'):
        with pytest.raises(WideDeepError, match=r"has no column 'age'\. Did you mean 'agee'"):
            read_wire(write("b", content), config)
    for path, message in [
        (tmp_path / "absent.csv", "does not exist"),
        (tmp_path / "*.absent", "no data files"),
        ("nothing://bucket/key", "nothing:// is not supported"),
    ]:
        with pytest.raises(WideDeepError, match=message):
            open_source(path)


@pytest.mark.parametrize("separator", ["\x01", "^"])
def test_text_that_starts_like_zlib_is_text(write, read_wire, separator):
    path = write("t", "x,y\n1,a\n2,b\n".replace(",", separator))
    assert read_wire(path, overrides={"data.separator": separator})["x"] == [1, 2]


def test_a_json_array_may_be_cut_into_blocks_anywhere(write, read_wire, monkeypatch):
    path = write("t.json", json.dumps(OBJECTS, indent=1))
    for size in (1, 7, 50):
        monkeypatch.setattr(json_rows, "CHUNK_BYTES", size)
        assert read_wire(path) == EXPECTED


def test_a_workbook_keeps_its_types_and_one_of_two_tables_must_be_chosen(write, read_wire):
    times = [["when", "x", "y"], [date(1970, 1, 2), 0.5, True], [datetime(1970, 1, 1, 1), 2, False]]
    path = write("t.xlsx", workbook(People=CELLS, Times=times))
    with pytest.raises(WideDeepError, match=r"sheets: 'People', 'Times'.*data\.sheet=People"):
        read_wire(path)
    assert read_wire(path, overrides=["data.sheet=People"]) == EXPECTED
    overrides = ["data.sheet=Times", "data.decimal=,"]
    assert read_wire(path, overrides=overrides) == {
        "when": [86400, 3600],
        "x": [0.5, 2],
        "y": [1, 0],
    }
    with pytest.raises(WideDeepError, match=r"no sheet 'Time'\. Did you mean 'Times'"):
        read_wire(path, overrides=["data.sheet=Time"])


def test_a_workbook_names_the_extra_that_reads_it(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(WideDeepError, match=r"widedeep\[excel\]"):
        open_source(write("t.xlsx", FORMS["workbook"]))


HEADLESS = "".join(f"{n % 2},{n}.25,{'red' if n % 3 else 'blue'}\n" for n in range(60))


@pytest.mark.parametrize("header", ["y,x,hue", "0,1,2", "#,2023,hue"])
def test_names_may_be_numbers(write, header):
    assert open_source(write("t.csv", f"{header}\n{HEADLESS}")).columns == header.split(",")


def test_a_first_row_like_data_is_refused_until_the_user_says_which_it_is(write):
    path = write("t.csv", HEADLESS)
    with pytest.raises(WideDeepError, match=r"line 1 looks like data.*skip_lines=0.*data\.columns"):
        _ = open_source(path).columns
    assert open_source(path, DataConfig(skip_lines=0)).columns == ["0", "0.25", "blue"]
    assert cells(open_source(path, DataConfig(columns="y,x,hue")), "x")[:2] == ["0.25", "1.25"]


def cells(source, name):
    return [cell for table, _ in source.chunks([name]) for cell in table[name].to_pylist()]


def test_a_long_separator_may_stand_in_quotes_and_part_of_it_anywhere(write):
    path = write("t.dat", 'id::title\n1::Alien: Covenant\n2::"std::map"\n')
    assert cells(open_source(path), "title") == ["Alien: Covenant", "std::map"]
    path = write("t.csv", "ip,y\nfe80::1,0\nfe80::2,1\n")
    assert cells(open_source(path), "ip") == ["fe80::1", "fe80::2"]
    with pytest.raises(ValueError, match="marks such as ::, got 'tab'"):
        DataConfig(separator="tab")


@pytest.mark.parametrize("block", [1, 1000])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x,z\n1,a\n\n,\n  \n2,b\n", "1___2"),
        ('Title\n\nx,z\n\n1,"a"\n\n2,b\n,\n\n \n', "_1_2_"),
        ("x\tz\n1\ta\n\t\n\n", "1_"),
        ("x,z\r\r\n1,a\r\r\n\r\r\n2,b\r\r\n", "1_2"),
        ("x\n\n1\n\n2\n\n", "_1_2_"),
        ('x\r\r\n1\r\r\n""\r\r\n', "1_"),
        ("x,z\n1,a\n\nx,z\n2,b", "1_2"),
        ('\n{"x": "1"}\n\n{}\n{"x": "2"}\n\n\n', "_1__2"),
        (workbook(A=[["x", "z"], [1, "a"], [], [2, "b"]]), "1_2"),
        (workbook(A=[["x"], [1], [], [2]]), "1_2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_blank_rows_are_rows_only_when_asked_for(write, monkeypatch, content, expected, block):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", block)
    monkeypatch.setattr(json_rows, "CHUNK_BYTES", block)
    path = write("t", content)
    kept = cells(open_source(path, keep_blank=True), "x")
    assert "".join((cell or "").strip() or "_" for cell in kept) == expected
    # An empty object is a row that was written, unlike a blank line.
    rows = len(expected.replace("_", "")) + ("{}" in str(content))
    assert len(cells(open_source(path), "x")) == rows


def test_skipped_rows_are_counted_once(write, read_wire, caplog):
    read_wire(write("empty_lines.csv", CLEAN.replace("\n", "\n\n")))
    assert not caplog.text
    read_wire(write("t.csv", CLEAN + ",,\n" + CLEAN))
    assert caplog.text.count("skipped 2 rows that are blank or repeat the header, from line 5") == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [("a (1).csv", CLEAN), ("b.gz", FORMS["gzip"]), ("a.parquet", FORMS["Parquet"])],
    ids=["copy", "compressed", "format"],
)
def test_the_same_rows_twice_are_refused(write, name, content):
    first, second = write("t/a.csv", CLEAN), write(f"t/{name}", content)
    for data in (first.parent, [first, second], [second, second]):
        with pytest.raises(WideDeepError, match="the same rows"):
            open_source(data)


def test_files_that_are_only_alike_are_all_read(write, tmp_path):
    start = "x,y\n" + "1,a\n" * 300_000
    files = {"a": start + "2,b\n", "b": start + "3,b\n", "day=1/a": CLEAN, "day=2/a": CLEAN}
    files |= {"none": "x,y\n", "none too": "x,y\n", "one": "x,y\n1,a\n", "one too": "x,y\n1,a\n"}
    files |= {f"{n}.xlsx": workbook(A=[["y"], [n], [n]]) for n in (1, 2)}
    for name, content in files.items():
        write(f"t/{name}", content)
    assert len(cells(open_source(tmp_path / "t"), "y")) == 2 * (300_001 + 3 + 1 + 2)


def test_only_real_companions_are_skipped(write):
    data = ["LICENSES_feb.csv", "LICENSE.csv", "LICENSE-2024", "README_counts.txt"]
    others = ["LICENSE", "LICENSE.txt", "README", "readme.txt", "README.md", "_a.csv", ".a", "~$a"]
    for name in data + others:
        folder = write(f"t/{name}", f"name\n{name}\n").parent
    assert sorted(cells(open_source(folder), "name")) == sorted(data)


@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_managed_table_is_refused_by_name(write, marker, name):
    write(f"lake/t/{marker}", "{}")
    file = write("lake/t/data/day=1/part-0.parquet", FORMS["Parquet"])
    lake = file.parents[3]
    plain = write("lake/plain/part-0.parquet", parquet(x=[1]))
    for data in (file, *file.parents[:4], lake / "**/*.parquet"):
        with pytest.raises(WideDeepError, match=f"{name} table"):
            open_source(data)
    assert open_source(plain).columns == ["x"]


def test_a_glob_inside_a_managed_table_is_refused_at_a_uri_too(tmp_path):
    store = fsspec.filesystem("memory")
    store.pipe({f"{tmp_path}/_delta_log/0.json": b"{}", f"{tmp_path}/a.parquet": FORMS["Parquet"]})
    with pytest.raises(WideDeepError, match=r"a\.parquet is part of a Delta Lake table"):
        open_source(f"memory://{tmp_path}/*.parquet")
    store.rm(str(tmp_path), recursive=True)


@pytest.mark.parametrize("form", ["parquet", "feather", "frame", "polars", "lazy", "views"])
def test_declared_categories_are_categories_and_an_index_is_no_feature(tmp_path, read_wire, form):
    frame = pd.DataFrame(
        {
            "age": pd.Categorical([31, 45, 31]),
            "tags": [["a"], [], ["b", "a"]],
            "y": ["p", "q", "p"],
        },
        pd.Index([7, 7, 8], name="visit"),
    )
    if form in ("parquet", "feather"):
        write_table = pq.write_table if form == "parquet" else feather.write_feather
        write_table(pa.Table.from_pandas(frame), data := tmp_path / "t")
    elif form == "frame":
        data = frame
    else:
        columns = frame.to_dict("list") | {
            "age": pl.Series(["31", "45", "31"], dtype=pl.Categorical)
        }
        data = pl.DataFrame(columns)
        data = {"polars": data, "lazy": data.lazy(), "views": pa.table(data)}[form]
    features = infer_config(data, label="y").config.features
    assert {name: f.type for name, f in features.items()} == dict.fromkeys(
        ["age", "tags"], "categorical"
    )
    columns = read_wire(data)
    assert (columns["age"], columns["tags"]) == ([31, 45, 31], [[b"a"], None, [b"b", b"a"]])


SPARK_VECTORS = [
    {"type": 0, "size": 3, "indices": [2], "values": [0.5]},
    {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]},
    None,
    {"type": 0, "size": 3, "indices": [], "values": []},
]


@pytest.mark.parametrize("form", ["parquet", "json", "frame"])
def test_spark_vectors_are_one_feature(write, read_wire, form):
    columns = {"v": SPARK_VECTORS, "y": [0, 1, 0, 1]}
    data = {
        "parquet": write("t.parquet", parquet(**columns)),
        "json": write("t.jsonl", pd.DataFrame(columns).to_json(orient="records", lines=True)),
        "frame": pd.read_parquet(io.BytesIO(parquet(**columns))),
    }[form]
    assert read_wire(data) == {"v": [[0, 0, 0.5], [1, 2, 3], None, [0, 0, 0]], "y": [0, 1, 0, 1]}


def test_very_long_sparse_vectors_are_weighted_ids(write):
    cells = [{"type": 0, "size": 1 << 18, "indices": [n, 99], "values": [0.5, n]} for n in range(4)]
    config = infer_config(write("t", parquet(v=cells, y=[0, 1, 0, 1])), label="y").config
    assert {name: f.weights for name, f in config.features.items()} == {"v.indices": "v.values"}


def test_a_key_may_be_nested_in_some_rows_and_flat_or_absent_in_others(read_wire):
    rows = [{"u": {"x": 1}, "y": 0}, {"u.x": 2, "y": 1}, {"u": float("nan"), "y": 0}]
    assert read_wire(rows)["u.x"] == [1, 2, None]
