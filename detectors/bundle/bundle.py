"""A bundle: a profile's trained parts, as safetensors files and a JSON manifest."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec
from safetensors import SafetensorError

from groundwire.detectors.bundle.manifest import FORMAT, Manifest
from groundwire.detectors.bundle.migrations import migrate_manifest, migrate_tensors
from groundwire.detectors.bundle.profiles import PROFILES

if TYPE_CHECKING:  # a process that only reads the manifest does not import torch
    from torch import Tensor

DEFAULT_BUNDLE = "small"
_SHIPPED = Path(__file__).parent
Part = Literal["fusion", "entailment", "aligner", "lens"]


class BundleError(ValueError):
    pass


class _Versioned(msgspec.Struct):
    format: int
    profile: dict[str, object] = {}


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    stored_format: int = FORMAT

    @classmethod
    def open(cls, name: str | Path = DEFAULT_BUNDLE) -> "Bundle":
        """`name` is a shipped bundle's, or a folder."""
        folder = _SHIPPED / name if name in PROFILES else Path(name)
        path = folder / "manifest.json"
        if not path.is_file():
            if name in PROFILES:
                raise BundleError(
                    f"no `{name}` bundle is shipped: train one with `groundwire train --profile {name}`"
                )
            raise BundleError(f"{folder} is not a bundle: it has no manifest.json")
        try:
            version = msgspec.json.decode(path.read_bytes(), type=_Versioned).format
            if not 1 <= version <= FORMAT:
                raise BundleError(
                    f"{path} has format {version}, and this Groundwire reads formats 1 to {FORMAT}"
                )
            fields = msgspec.json.decode(path.read_bytes())
            return cls(
                folder,
                msgspec.convert(migrate_manifest(fields) if version == 1 else fields, Manifest),
                version,
            )
        except msgspec.DecodeError as error:
            raise BundleError(f"{path}: {error}") from None

    @classmethod
    def write(cls, folder: Path, manifest: Manifest, parts: dict[Part, dict[str, "Tensor"]]) -> "Bundle":
        from safetensors.torch import save

        folder.mkdir(parents=True, exist_ok=True)
        for part, tensors in parts.items():
            # `save_file` would make it readable by its owner alone.
            (folder / f"{part}.safetensors").write_bytes(
                save({name: t.cpu().contiguous() for name, t in tensors.items()})
            )
        (folder / "manifest.json").write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
        return cls(folder, manifest)

    def tensors(self, part: Part) -> dict[str, "Tensor"]:
        from safetensors.torch import load_file

        try:
            tensors = load_file(self.folder / f"{part}.safetensors")
        except (OSError, SafetensorError) as error:
            raise BundleError(f"{self.folder / part}.safetensors cannot be read: {error}") from None
        return migrate_tensors(part, tensors) if self.stored_format == 1 else tensors
