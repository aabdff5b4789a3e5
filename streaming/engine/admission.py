"""Lets a stream in only when the cache can hold all that it may need."""

from typing import Generic, TypeVar

Key = TypeVar("Key")


class Admission(Generic[Key]):
    """In order of arrival, or small streams would keep a large one out for ever."""

    def __init__(self, capacity: int) -> None:
        self.capacity = self._room = capacity
        self._waiting: dict[Key, int] = {}
        self._promised: dict[Key, int] = {}

    @property
    def use(self) -> float:
        return (self.capacity - self._room) / self.capacity

    @property
    def can_admit(self) -> bool:
        return bool(self._waiting) and next(iter(self._waiting.values())) <= self._room

    def enqueue(self, key: Key, slots: int) -> bool:
        """False for one that could never fit."""
        if slots <= self.capacity:
            self._waiting[key] = slots
        return key in self._waiting

    def admit(self) -> list[Key]:
        admitted = []
        while self.can_admit:
            admitted.append(key := next(iter(self._waiting)))
            self._promised[key] = self._waiting.pop(key)
            self._room -= self._promised[key]
        return admitted

    def release(self, key: Key) -> None:
        """Whether it was admitted, is waiting or is unknown."""
        self._waiting.pop(key, None)
        self._room += self._promised.pop(key, 0)
