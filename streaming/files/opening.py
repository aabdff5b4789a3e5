"""A path as bytes, and bytes as text."""

import gzip
import io
import json
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from groundwire.streaming.files.entries import UnreadableFile

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open}


@contextmanager
def opened(path: str | Path) -> Iterator[io.BufferedReader]:
    """`-` is standard input; `.gz` and `.xz` are unpacked. Any failure in reading is an `UnreadableFile`."""
    try:
        with _open(path) as file:
            yield file
    except (UnreadableFile, OSError, EOFError, UnicodeError, lzma.LZMAError, zlib.error) as error:
        name = "standard input" if path == "-" else path
        raise UnreadableFile(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None


def _open(path: str | Path) -> Any:
    if path == "-":
        # The raw file, as a second buffer would wait to fill before passing on a line of a live pipe.
        return io.BufferedReader(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer))
    return _DECOMPRESSORS.get(Path(path).suffix.lower(), open)(path, "rb")


def inner_suffix(path: str | Path) -> str:
    """`.csv` for `a.CSV.gz`."""
    name = Path(str(path).lower())
    return (Path(name.stem) if name.suffix in _DECOMPRESSORS else name).suffix


def as_text(file: io.BufferedReader) -> IO[str]:
    """Line ends stay as they are, since offsets count those in a cell. Bad bytes become lone surrogates."""
    encoding = json.detect_encoding(file.peek(4)[:4])
    errors = "surrogateescape" if encoding.startswith("utf-8") else "surrogatepass"
    return io.TextIOWrapper(file, encoding, errors, newline="")
