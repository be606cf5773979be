"""Models as paths and as protos."""

from __future__ import annotations

import os
from typing import Protocol, TypeVar, Union

from ._errors import Error

StrPath = Union[str, "os.PathLike[str]"]


class ModelProto(Protocol):
    """What is needed of an `onnx.ModelProto`, so that this package does not depend on onnx."""

    ir_version: int

    def SerializeToString(self) -> bytes: ...
    def ParseFromString(self, serialized: bytes, /) -> object: ...


Proto = TypeVar("Proto", bound=ModelProto)
Model = Union[StrPath, ModelProto]


def serialized(model: ModelProto) -> bytes:
    if not hasattr(model, "ir_version") or not hasattr(model, "SerializeToString"):
        raise TypeError(f"a model is a path or an onnx.ModelProto, not {type(model).__name__}")
    try:
        return model.SerializeToString()
    except Exception as error:  # each implementation of protobuf has its own
        raise Error(
            f"protobuf takes no model over 2 GB; save it with external data, and pass its path: {error}"
        ) from error


def path_and_bytes(model: Model, data_folder: StrPath | None) -> tuple[bytes, bytes | None]:
    """For a proto, the path is the folder of its external data."""
    if isinstance(model, (str, os.PathLike)):
        return encoded(model), None
    return encoded(data_folder or ""), serialized(model)


def encoded(word: StrPath) -> bytes:
    if b"\0" in os.fsencode(word):
        raise Error(f"{word!r} has a null character")
    return os.fsencode(word)
