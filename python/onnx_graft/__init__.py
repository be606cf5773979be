"""onnx-graft on paths. Each function runs a subcommand and returns its report; the keywords are its flags."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Literal, cast

from ._command import CheckFailed, Error, StrPath
from ._command import device_flags as _device_flags
from ._command import flags as _flags
from ._command import run as _run
from .reports import Explanation, MergeReport, Report, Verification

__all__ = [
    "CheckFailed",
    "Error",
    "Explanation",
    "MergeReport",
    "Report",
    "Verification",
    "explain",
    "merge_lora",
    "optimize",
    "verify",
]


def optimize(
    model: StrPath,
    output: StrPath,
    *,
    target: str | None = None,
    rules: Sequence[str] = (),
    skip: Sequence[str] = (),
    assume: Sequence[str] = (),
    fp16: bool | Literal["auto", "unchecked"] = False,
    keep_io_types: bool | Sequence[str] = False,
    keep_outputs: Sequence[str] = (),
    keep_inputs: Sequence[str] = (),
    dim: Mapping[str, int] | None = None,
    opset: int | None = None,
    require: Sequence[str] = (),
    verify: bool = False,
    external_data: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    flags: Sequence[str] = (),
) -> Report:
    """Rewrites a model or a pipeline's folder. `flags` are further words for the command, such as `--clip-skip=1`."""
    choice = _flags(target=target, rules=rules, skip=skip, assume=assume)
    changes = _flags(fp16=fp16, keep_io_types=keep_io_types, keep_outputs=keep_outputs, dim=dim)
    changes += _flags(keep_inputs=keep_inputs, opset=opset)
    rest = _flags(require=require, verify=verify, external_data=external_data, overwrite=overwrite, output=output)
    return cast(Report, _run(["optimize", *choice, *changes, *rest, *_device_flags(device), *flags], model))


def explain(
    model: StrPath,
    *,
    target: str | None = None,
    rule: str | None = None,
    node: str | None = None,
    assume: Sequence[str] = (),
    fp16: bool = False,
    flags: Sequence[str] = (),
) -> Explanation:
    """Says why a fusion does not fire, and what is left to fuse."""
    words = _flags(target=target, rule=rule, node=node, assume=assume, fp16=fp16)
    return cast(Explanation, _run(["explain", *words, *flags], model))


def verify(
    original: StrPath,
    rewritten: StrPath,
    *,
    inputs: StrPath | Sequence[StrPath] = (),
    dim: Mapping[str, int] | None = None,
    tolerance: float | None = None,
    seed: int | None = None,
    device: str | None = None,
) -> Verification:
    """Runs both models, or those of two folders. Answers that differ are no exception: see `passed` in the result."""
    words = _flags(inputs=inputs, dim=dim, tolerance=tolerance, seed=seed) + _device_flags(device)
    return cast(Verification, _run(["verify", *words], original, rewritten, failure_is_result=True))


def merge_lora(
    model: StrPath,
    adapters: StrPath | Sequence[StrPath | tuple[StrPath, float]],
    output: StrPath,
    *,
    allow_missing: bool = False,
    part: str | None = None,
    external_data: bool = False,
    overwrite: bool = False,
) -> MergeReport:
    """Adds adapters to the weights of a model or a pipeline's folder. Each is a path, or a path and its scale."""
    entries = [adapters] if isinstance(adapters, (str, os.PathLike)) else adapters
    scaled = [f"{os.fspath(entry[0])}:{entry[1]}" if isinstance(entry, tuple) else entry for entry in entries]
    words = _flags(adapter=scaled, allow_missing=allow_missing, part=part)
    words += _flags(external_data=external_data, overwrite=overwrite, output=output)
    return cast(MergeReport, _run(["lora", "merge", *words], model))
