"""Sources as programs hold them: LangChain's, LlamaIndex's, their dictionaries, tuples and arrays."""

from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

_WRAPPERS = ("node", "kwargs")  # LlamaIndex's scored node, and LangChain's serialized form
_TEXTS, _IDS = ("text", "page_content"), ("id", "id_", "node_id")


def plain_sources(held: object) -> list[object]:
    """Each as a string or `{id, text}`. What is not known is left for validation to name."""
    held = held.tolist() if hasattr(held, "tolist") else held
    is_one = isinstance(held, str | bytes | Mapping) or not isinstance(held, Iterable) or _has_text(held)
    many: Iterable[object] = held if isinstance(held, Iterable) and not is_one else [held]
    return [_plain(number, source) for number, source in enumerate(many)]


def _field(source: object, names: tuple[str, ...]) -> Any:
    found = (
        source.get(name) if isinstance(source, Mapping) else getattr(source, name, None) for name in names
    )
    return next((value for value in found if value is not None), None)


def _has_text(source: object) -> bool:
    return _field(source, _WRAPPERS) is not None or _field(source, _TEXTS) is not None


def _plain(number: int, source: object) -> object:
    if isinstance(source, tuple | list) and len(source) == 2 and isinstance(source[1], Number):
        source = source[0]  # a search's hit, with its score
    if isinstance(source, str):
        return str(source)
    source = _field(source, _WRAPPERS) or source
    text = _field(source, _TEXTS)
    if text is None:
        text = _field(_field(source, ("text_resource",)), _TEXTS)
    if text is None:
        return {"id": number, **source} if isinstance(source, Mapping) else source
    names = (_field(source, _IDS), _field(_field(source, ("metadata",)), ("source",)))
    return {"id": next((name for name in names if name is not None), number), "text": text}
