"""A prior's file: one safetensors file, with its description and a checksum in the metadata."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, ClassVar, Self

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from .._utils import write_atomically
from ..designs.space import DesignSpace
from .base import Prior

FORMAT, FORMAT_VERSION = "botorch_genps.prior", 1

State = tuple[dict[str, Any], dict[str, Tensor]]


def _checksum(description: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tuple(tensor.shape)}".encode())
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


def _unpack(content: bytes, source: str) -> State:
    try:
        tensors = safetensors.torch.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    except (SafetensorError, ValueError, KeyError) as error:
        raise ValueError(
            f"{source} is truncated, damaged or not a prior file ({error}). "
            "Restore it from a copy, or fit the prior again."
        ) from error
    metadata = header.get("__metadata__") or {}
    if metadata.get("format") != FORMAT:
        raise ValueError(f"{source} is a safetensors file, but not a prior of botorch_genps.")
    version = metadata.get("format_version", "")
    if version.isdecimal() and int(version) > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format version {version}, which is newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade botorch_genps."
        )
    description = metadata.get("description", "")
    if not version.isdecimal() or metadata.get("sha256") != _checksum(description, tensors):
        raise ValueError(f"{source} is damaged: its checksum is wrong. Restore it from a copy.")
    return json.loads(description), tensors


class StorablePrior(Prior):
    """A prior that holds no user code, and so can be written to a file."""

    _kinds: ClassVar[dict[str, type["StorablePrior"]]] = {}
    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls._kind = kind
            StorablePrior._kinds[kind] = cls

    def _state(self) -> State:
        """Settings and tensors, beyond those of the table."""
        raise NotImplementedError

    @classmethod
    def _from_state(
        cls, space: DesignSpace, settings: dict[str, Any], tensors: dict[str, Tensor]
    ) -> Self:
        raise NotImplementedError

    def _to_bytes(self) -> bytes:
        (schema, table), (settings, model) = self._space.state(), self._state()
        named = {f"table.{name}": tensor for name, tensor in table.items()}
        named |= {f"model.{name}": tensor for name, tensor in model.items()}
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in named.items()}
        description = json.dumps({"kind": self._kind, "schema": schema, "settings": settings})
        metadata = {
            "format": FORMAT,
            "format_version": str(FORMAT_VERSION),
            "description": description,
            "sha256": _checksum(description, tensors),
        }
        return safetensors.torch.save(tensors, metadata)

    @classmethod
    def _from_bytes(cls, content: bytes, source: str, device: Any = "cpu") -> Self:
        description, tensors = _unpack(content, source)
        kind = cls._kinds.get(description["kind"])
        if kind is None or not issubclass(kind, cls):
            holds = kind.__name__ if kind else f"prior of a newer kind, {description['kind']!r}"
            raise ValueError(f"{source} holds a {holds}, not a {cls.__name__}.")
        parts: dict[str, dict[str, Tensor]] = {"table": {}, "model": {}}
        for key, tensor in tensors.items():
            part, _, name = key.partition(".")
            parts[part][name] = tensor.to(device, copy=True)
        space = DesignSpace.from_state(description["schema"], parts["table"])
        return kind._from_state(space, description["settings"], parts["model"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior, with its table, to one file. A failure leaves any old file whole."""
        write_atomically(path, self._to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: Any = "cpu") -> Self:
        """Read a file that `save` wrote. No code from the file is run."""
        return cls._from_bytes(Path(path).read_bytes(), str(path), device)
