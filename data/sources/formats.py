"""Picks a file's reader by its content, and names the formats that are not read."""

import re
import zipfile
from contextlib import suppress

from widedeep.config import DataConfig
from widedeep.core import WideDeepError
from widedeep.data.sources.base import Reader
from widedeep.data.sources.delimited import DelimitedReader
from widedeep.data.sources.excel import ExcelReader
from widedeep.data.sources.json_rows import JsonArrayReader, JsonLinesReader
from widedeep.data.storage import DataFile
from widedeep.data.storage.compression import decompressed

_JSON_NAME = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$")
_WORKBOOK = b"\xd0\xcf\x11\xe0"  # as an .xls file starts
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_PARQUET, _FEATHER, _ORC = rb"PAR1([\0-\x1f]|\Z)", rb"ARROW1\0|\xff{4}", rb"ORC[^\0]*\0"
# How each starts, and what reads it.
_NOT_READ = {
    "an Avro file": (rb"Obj\x01", "Spark"),
    "a Feather version 1 file": (rb"FEA1\0", "pandas.read_feather"),
    "a SQLite database": (rb"SQLite format 3\0", "pandas.read_sql"),
    "a DuckDB database": (rb"(?s).{8}DUCK.\0", "DuckDB"),
    "an HDF5 file": (rb"\x89HDF", "pandas.read_hdf"),
    "a pickle": (rb"\x80[\x02-\x05]", "pandas.read_pickle"),
    "a NumPy array": (rb"\x93NUMPY", "numpy.load"),
    "a Stata file": (rb"<stata_dta>", "pandas.read_stata"),
    "an SPSS file": (rb"\$FL[23]@", "pandas.read_spss"),
    "an R data file": (rb"RD[AX][23]\n|X\n\0\0\0", "R"),
    "a tar archive": (rb"(?s).{257}ustar(\0|  \0)", "tar"),
}
# These are text, so a user who says how to split them is taken at their word.
_TEXT_NOT_READ = {
    "in libsvm format": (
        rb"(#.*\n)*[-+]?\d+(\.\d+|(,\d+)*)"  # a label, which a date before a time is not
        rb"( +(qid|\d+):[-+.:\deE]+)+ *(#.*)?(\r?\n|\r?\Z|[ \d:.]*\Z)",
        "sklearn.datasets.load_svmlight_file",
    ),
    "in Vowpal Wabbit's format": (
        rb"[-+.\d]+( [-+.\d]+)*( '\S+)? \|\w* [^\s|]+ [^\s|]",
        "a script",
    ),
    "an ARFF file": (rb"(?i)(%.*\n|\s)*@relation\s", "scipy.io.arff.loadarff"),
    "XML or HTML": (rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)", "pandas"),
}


def head_of(file: DataFile) -> bytes:
    """The first bytes of the content. A zipped workbook, such as .xlsx, gives those of .xls."""
    with file.open() as raw:
        if raw.read(4) == b"PK\x03\x04":
            with suppress(zipfile.BadZipFile):
                if _WORKBOOK_MEMBERS.intersection(zipfile.ZipFile(raw).namelist()):
                    return _WORKBOOK
        raw.seek(0)
        with decompressed(raw, file.name) as content:
            return content.read(4096)


def reader_for(file: DataFile, head: bytes, options: DataConfig, keep_blank: bool) -> Reader:
    if head.startswith(_WORKBOOK):
        return ExcelReader(file, options, keep_blank)
    if re.match(b"|".join([_PARQUET, _FEATHER, _ORC]), head):
        from widedeep.data.sources import columnar  # slow to import

        readers = {b"PAR": columnar.ParquetReader, b"ORC": columnar.OrcReader}
        return readers.get(head[:3], columnar.FeatherReader)(file, options)
    is_described = options.separator or options.columns or options.skip_lines is not None
    for what, (start, tool) in (_NOT_READ | ({} if is_described else _TEXT_NOT_READ)).items():
        if re.match(start, head):
            raise WideDeepError(
                f"{file.name} is {what}, which widedeep does not read. Open it with {tool}, and "
                "save the table as Parquet or CSV."
            )
    text = head.decode(options.encoding, errors="replace").removeprefix("\ufeff")
    if "\0" in text and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise WideDeepError(
            f"{file.name} is corrupt, or of an unknown format: it starts like neither TFRecords "
            f"nor Parquet, and its NUL bytes are not {options.encoding} text (data.encoding)."
        )
    if re.match(r"\s*\[\s*([\[{]|\]\s*$)", text):
        return JsonArrayReader(file, options.encoding)
    is_named = _JSON_NAME.search(file.name) or (file.name.endswith(".json") and '":' in text)
    if is_named or re.match(r'\s*\{\s*["}]', text):
        return JsonLinesReader(file, options.encoding, keep_blank)
    return DelimitedReader(file, options, keep_blank)
