"""The feature cache: tensors on disk, keyed by what they were computed from, so a stopped run goes on."""

import hashlib
import sqlite3
from pathlib import Path

import msgspec
import torch
from safetensors.torch import load, save
from torch import Tensor

_STATE_SCALE = 16  # layer-normed states keep enough as int8 at this scale


def to_int8(states: Tensor) -> Tensor:
    return (states * _STATE_SCALE).round().clamp(-127, 127).to(torch.int8)


def from_int8(states: Tensor) -> Tensor:
    return states.float() / _STATE_SCALE


def fingerprint(tensors: dict[str, Tensor]) -> bytes:
    return content_key(save(dict(sorted(tensors.items()))))


def content_key(*parts: object) -> bytes:
    return hashlib.blake2b(msgspec.msgpack.encode(parts), digest_size=16).digest()


class Store:
    """One detector's features. Several processes may fill it at once."""

    def __init__(self, folder: Path, detector: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(folder / f"{detector}.sqlite", timeout=120, isolation_level=None)
        self._database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
            "CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, tensors BLOB)"
        )

    def __contains__(self, key: bytes) -> bool:
        return self._database.execute("SELECT 1 FROM features WHERE key=?", (key,)).fetchone() is not None

    def __getitem__(self, key: bytes) -> dict[str, Tensor]:
        row = self._database.execute("SELECT tensors FROM features WHERE key=?", (key,)).fetchone()
        if row is None:
            raise KeyError(key)
        return load(row[0])

    def __setitem__(self, key: bytes, tensors: dict[str, Tensor]) -> None:
        packed = save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})
        self._database.execute("INSERT OR REPLACE INTO features VALUES (?, ?)", (key, packed))
