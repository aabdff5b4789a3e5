"""The windows that the verifier has read, by their tokens. A missing one is simply read again."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence

from groundwire.detectors.nn.deberta import Window

Tokens = tuple[int, ...]


class WindowCache:
    def __init__(self, read: Callable[[Sequence[Tokens]], list[Window]], most_bytes: int) -> None:
        self._read, self._room = read, most_bytes
        self._windows: OrderedDict[Tokens, Window] = OrderedDict()

    def __call__(self, wanted: Iterable[Tokens]) -> dict[Tokens, Window]:
        keys = list(dict.fromkeys(wanted))
        if missing := [key for key in keys if key not in self._windows]:
            for key, window in zip(missing, self._read(missing), strict=True):
                self._windows[key] = window
                self._room -= _size(window)
        for key in keys:
            self._windows.move_to_end(key)
        found = {key: self._windows[key] for key in keys}
        while self._room < 0:
            self._room += _size(self._windows.popitem(last=False)[1])
        return found

    def clear(self) -> None:
        self._room += sum(map(_size, self._windows.values()))
        self._windows.clear()


def _size(window: Window) -> int:
    return sum(part.nbytes for part in window)
