"""Tensors as NumPy arrays. Only a program that uses them needs NumPy."""

from __future__ import annotations

from typing import Any


def to_array(dtype: str, shape: list[int], data: bytes) -> Any:
    import numpy

    return numpy.frombuffer(data, dtype).reshape(shape)


def from_array(values: Any) -> tuple[str, list[int], bytes]:
    import numpy

    array = numpy.asarray(values)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise TypeError(f"expected an array of numbers, not of {array.dtype}")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return array.dtype.name, list(array.shape), array.tobytes()
