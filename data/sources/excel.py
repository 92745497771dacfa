"""A workbook's sheet, which is read as the CSV file that it would be saved as."""

import csv
import dataclasses
import shlex
import shutil
import tempfile
import weakref
from datetime import date
from pathlib import Path
from typing import Any

from widedeep.config import DataConfig
from widedeep.core import WideDeepError, logger, suggest
from widedeep.core.cells import EXACT_FLOAT_LIMIT
from widedeep.data.sources.delimited import DelimitedReader
from widedeep.data.storage import DataFile, list_files


class ExcelReader(DelimitedReader):
    def __init__(self, file: DataFile, options: DataConfig, keep_blank: bool) -> None:
        try:
            import python_calamine as calamine
        except ImportError:
            raise WideDeepError(
                f"{file.name} is a workbook. To read it: pip install 'widedeep[excel]'"
            ) from None
        folder = Path(tempfile.mkdtemp(prefix="widedeep-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            with file.open() as content:
                sheet = _sheet(calamine.load_workbook(content), file.name, options.sheet)
        except calamine.CalamineError as error:
            raise WideDeepError(f"{file.name} cannot be read as a workbook: {error}.") from None
        with (folder / "sheet").open("w", encoding="utf-8", newline="") as saved:
            rows = ([_text(cell, options.decimal) for cell in row] for row in sheet.iter_rows())
            csv.writer(saved, quoting=csv.QUOTE_MINIMAL).writerows(rows)
        as_saved = {"separator": ",", "quote": '"', "encoding": "utf-8"}
        copy = dataclasses.replace(list_files(folder / "sheet")[0], name=file.name)
        super().__init__(copy, options.model_copy(update=as_saved), keep_blank)


def _sheet(workbook: Any, origin: str, wanted: str | None) -> Any:
    names = workbook.sheet_names
    if wanted in names:
        return workbook.get_sheet_by_name(wanted)
    # A model remembers data.sheet, and a later file may hold just the table, under any name.
    if wanted and len(names) > 1:
        raise WideDeepError(f"{origin} has no sheet {wanted!r}. {suggest(wanted, names)}")
    filled = [sheet for sheet in map(workbook.get_sheet_by_name, names) if sheet.height]
    if not filled:
        raise WideDeepError(f"{origin} has no rows.")
    hidden = {s.name for s in workbook.sheets_metadata if "Hidden" in str(s.visible)}
    chosen = max(filled, key=lambda sheet: (sheet.name not in hidden, sheet.height))
    # A note in one cell, row or column is no second table.
    least_width = min(chosen.width, 2)
    tables = [s.name for s in filled if s.height > 1 and s.width >= least_width]
    if len(shown := [name for name in tables if name not in hidden]) > 1:
        raise WideDeepError(
            f"{origin} has data in several sheets: {', '.join(map(repr, shown))}. Choose one, as "
            f"in --set {shlex.quote(f'data.sheet={chosen.name}')}, or save each as its own file."
        )
    if filled[1:]:
        logger.info("%s: the sheet %r is read.", origin, chosen.name)
    return chosen


def _text(cell: Any, decimal: str | None) -> str:
    if isinstance(cell, float):
        is_whole = cell.is_integer() and abs(cell) <= EXACT_FLOAT_LIMIT
        return str(int(cell)) if is_whole else repr(cell).replace(".", decimal or ".")
    return cell.isoformat() if isinstance(cell, date) else str(cell)
