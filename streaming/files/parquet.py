"""Reads Parquet a few rows at a time, and only the columns that are used."""

from collections.abc import Iterator
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from groundwire.streaming.files.entries import BadCell, Row, UnreadableFile
from groundwire.streaming.files.fields import Columns
from groundwire.streaming.files.headers import require_header

_BATCH_ROWS = 64
_BUFFER_BYTES = 1 << 16  # without a buffer, each column of a row group is read whole


def read_parquet(file: IO[bytes], columns: Columns) -> Iterator[Row]:
    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        names = table.schema_arrow.names
        require_header(names, columns)
        matching = (name for own in columns.matching(names).values() for name in own)
        used = {name if name in names else name.partition(".")[0] for name in matching}
        unused = dict.fromkeys(names)
        number = 0
        for batch in table.iter_batches(_BATCH_ROWS, columns=sorted(used), use_threads=False):
            for cells in zip(*batch.columns, strict=True):
                number += 1
                values = dict(zip(batch.column_names, map(_value, cells), strict=True))
                yield Row(number, unused | values, "row", in_cells=True)
    except (pyarrow.ArrowException, OSError, UnicodeError):  # their messages may quote the file
        raise UnreadableFile("it is a Parquet file that is damaged or cut short") from None


def _value(cell: Any) -> object:
    try:
        return cell.as_py()
    except (ValueError, OverflowError):
        return BadCell("not UTF-8, or a time that is out of range")
