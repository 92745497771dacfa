"""JSON objects, one a line or all in one array."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from widedeep.core import WideDeepError
from widedeep.data.locations import RowLocations
from widedeep.data.sources.base import CHUNK_BYTES, Chunk, Reader
from widedeep.data.sources.rows import table_of
from widedeep.data.sources.text import MAX_LINE, open_lines
from widedeep.data.storage import DataFile

_FORMS = (
    "Give one whole object on each line, or one array of objects, as pandas writes with "
    "orient='records'."
)
_MARK = re.compile(r"\s*(.?)\s*", re.DOTALL)


class JsonLinesReader(Reader):
    def __init__(self, file: DataFile, encoding: str, keep_blank: bool = False) -> None:
        self._file, self._encoding, self.name = file, encoding, file.name
        self._keep_blank = keep_blank

    def chunks(self, names: Sequence[str] | None) -> Iterator[Chunk]:
        with open_lines(self._file, self._encoding) as lines:
            rows, before = 0, 0
            while block := lines.filled_block(CHUNK_BYTES):
                parsed = {
                    number: self._parse(line, number) if line.strip() else {}
                    for number, line in enumerate(block.removesuffix("\n").split("\n"), before + 1)
                    if self._keep_blank or line.strip()
                }
                locations = RowLocations(self.name, rows, lines=np.array(list(parsed)))
                yield Chunk(table_of(list(parsed.values())), locations)
                rows, before = rows + len(parsed), lines.count

    def advice(self, absent: str, columns: Sequence[str]) -> str:
        is_nested = any(name.startswith(f"{absent}.") for name in columns) or "data" in columns
        return f" {_FORMS}" if is_nested or len(columns) == 1 else ""

    def _parse(self, line: str, number: int) -> dict[str, Any]:
        try:
            row = json.loads(line)
            if isinstance(row, dict):
                return row
            fault = "not an object"
        except (ValueError, RecursionError) as error:
            fault = f"not valid JSON ({getattr(error, 'msg', error)})"
        raise WideDeepError(f"{self.name}, line {number}: {fault}. {_FORMS}")


class JsonArrayReader(JsonLinesReader):
    """Decodes one object at a time, so the array may be larger than memory."""

    def chunks(self, names: Sequence[str] | None) -> Iterator[Chunk]:
        decode, rows, text, expected = json.JSONDecoder().raw_decode, 0, "", "["
        with open_lines(self._file, self._encoding) as lines:
            while fresh := lines.block(CHUNK_BYTES, whole_lines=False):
                text, at, parsed = text + fresh, 0, list[dict[str, Any]]()
                # What does not parse may be cut off, so it waits for the next block.
                while (mark := _MARK.match(text, at)) and mark[1] == expected:
                    try:
                        row, at = decode(text, mark.end())
                    except (ValueError, RecursionError):
                        break
                    if not isinstance(row, dict):
                        raise self._refusal(rows + len(parsed), "not an object")
                    parsed.append(row)
                    expected = ","
                yield Chunk(table_of(parsed), RowLocations(self.name, rows))
                rows, text = rows + len(parsed), text[at:]
                if len(text) > MAX_LINE:
                    raise self._refusal(rows, f"not valid JSON, or over {MAX_LINE >> 20} MB")
        if "".join(text.split()) != ("]" if rows else "[]"):
            raise self._refusal(rows, "not valid JSON, or cut off")

    def _refusal(self, rows_before: int, fault: str) -> WideDeepError:
        return WideDeepError(f"{self.name}, row {rows_before + 1}: {fault}. {_FORMS}")
