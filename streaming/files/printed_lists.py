"""Reads a list as JSON, Python or NumPy prints it. Nothing is executed."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

_MOST_SYNTAX_CHARS = 200_000  # outside strings; Python's parser takes hundreds of bytes for each
_OPENING = re.compile(r"""(?:array\()?\[\s*(?:['"{\[(\]]|[\w.]+\()|\(['"]""")
# The closing quote is optional, so that a string that was cut off is scanned only once.
_STRING = r"""(?:'(?:[^'\\]++|\\.?)*+'?|"(?:[^"\\]++|\\.?)*+"?)"""
_STRINGS = re.compile(_STRING, re.DOTALL)
_ITEM_END = re.compile(rf"""({_STRING}|[\])}}])(\s++(?=['"{{\[(\w.]))?|\s++""", re.DOTALL)
# These two are for the text with its strings emptied.
_UNCLOSED = re.compile(r"(?:array\()?\[(?:[\s,]*+'')++[\s,.]*+")
_ELIDED = re.compile(r"(?:array\()?\[(?:[\s,]*+'')++[\s,]*+\.\.\.(?:[\s,]*+'')*+\]")
_RAW = str.maketrans({"\n": r"\n", "\r": r"\r", "\0": r"\x00"})
_NUMPY_WRAPPERS = re.compile(r"array|str_|bool_?|u?int\d+|float\d+")


def read_list(text: str) -> list[Any] | None:
    """None if the text is not a list. Raises `ValueError` if it is only a part of one."""
    text = text.strip()
    if not _OPENING.match(text):
        return None
    with suppress(ValueError, RecursionError):
        return list(json.loads(text, strict=False))
    syntax = _STRINGS.sub("''", text)
    if len(syntax) > _MOST_SYNTAX_CHARS:
        raise ValueError("is a list with too many parts: write it as JSON")
    if _UNCLOSED.fullmatch(syntax) or _ELIDED.match(syntax):
        raise ValueError("is a list that was cut short: export it whole")
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes that Python does not know
            source = _ITEM_END.sub(_with_comma, text).encode(errors="backslashreplace")
            value = _evaluate(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return value if isinstance(value, list) else None


def _with_comma(item: re.Match[str]) -> str:
    """NumPy prints no commas, and Python would join the strings."""
    return item[1].translate(_RAW) + "," * bool(item[2]) if item[1] else " "


def _evaluate(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(str() | bool() | float() | None as value):
            return value
        case ast.Constant(int() as value) if value.bit_length() <= 128:
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as number):
            return -_evaluate(number)
        case ast.Name("nan"):
            return None
        case ast.List(items) | ast.Tuple(items):
            return [_evaluate(item) for item in items]
        case ast.Dict(keys, values):
            return {str(_evaluate(key)): _evaluate(item) for key, item in zip(keys, values, strict=True)}
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [held]) if _NUMPY_WRAPPERS.fullmatch(name):
            return _evaluate(held)
        case ast.Call(ast.Name(), [], keywords):  # such as LangChain's Document(page_content=...)
            return {keyword.arg: _evaluate(keyword.value) for keyword in keywords if keyword.arg}
    raise ValueError
