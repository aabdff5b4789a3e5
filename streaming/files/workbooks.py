"""Reads each visible sheet of an Excel workbook that has the columns."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any
from zipfile import ZipFile

import openpyxl
from openpyxl.cell.cell import ERROR_CODES

from groundwire.streaming.files.cells import is_blank
from groundwire.streaming.files.entries import BadCell, Row, UnreadableFile, quoted
from groundwire.streaming.files.fields import Columns
from groundwire.streaming.files.headers import (
    FORMATS,
    MOST_ROWS_ABOVE,
    column_names,
    no_header,
    require_header,
)

MAX_UNPACKED_BYTES = 512_000_000  # all of a workbook's text is held in memory
_EXCEL_ROWS, _EXCEL_CELL_CHARS = 1_048_576, 32_767
_ESCAPED_CONTROL = re.compile("_x(00[01][0-9A-Fa-f])_")


def read_workbook(file: IO[bytes], columns: Columns) -> Iterator[Row]:
    warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which are not read
    with _explained():
        if sum(part.file_size for part in ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
            raise UnreadableFile(f"it unpacks to more than {MAX_UNPACKED_BYTES:,} bytes: save it as CSV")
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    tried, any_header = [], False
    for sheet in sheets:
        unit = f"sheet {quoted(sheet.title)}, row" if len(sheets) > 1 else "row"
        rows = _filled_rows(sheet)
        for _, cells in islice(rows, MOST_ROWS_ABOVE + 1):
            tried.append(names := column_names(cells))
            if not columns.lacking(names):
                require_header(names, columns)
                any_header, blank = True, dict.fromkeys(names)
                for number, below in rows:
                    yield Row(
                        number,
                        blank | dict(zip(names, map(_value, below), strict=False)),
                        unit,
                        in_cells=True,
                    )
    if tried and not any_header:
        raise no_header(tried, columns)


def _filled_rows(sheet: Any) -> Iterator[tuple[int, Sequence[object]]]:
    with _explained():
        sheet.reset_dimensions()  # some programs state a wrong size, and rows past it would be dropped
        for number, cells in enumerate(sheet.iter_rows(max_row=_EXCEL_ROWS, values_only=True), 1):
            if not all(is_blank(cell, in_cells=True) for cell in cells):
                yield number, cells


def _value(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    if cell in ERROR_CODES:
        return BadCell(f"the error {cell}")
    if len(cell) == _EXCEL_CELL_CHARS:
        return BadCell(
            f"cut off at Excel's {_EXCEL_CELL_CHARS:,} characters: export to CSV or Parquet instead"
        )
    return _ESCAPED_CONTROL.sub(lambda found: chr(int(found[1], 16)), cell)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except UnreadableFile:
        raise
    except Exception:  # openpyxl has no error of its own for a damaged file
        raise UnreadableFile(f"it is a damaged workbook, or another kind of zip file. {FORMATS}") from None
