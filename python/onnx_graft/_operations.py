"""The subcommands as functions. Their keywords are the flags."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar, Union, overload

from ._command import Call, device_flags
from ._command import flags as flags_of
from ._display import Summarized
from ._errors import Error
from ._models import Model, Proto, StrPath
from ._progress import Progress
from ._rules import Rule
from .reports import Explanation, FolderExplanation, FolderReport, FolderVerification, MergeReport, Report, Verification

if TYPE_CHECKING:
    from typing_extensions import Unpack

AnyReport = TypeVar("AnyReport")
Inputs = Union[StrPath, Mapping[str, Any]]
Adapters = Union[StrPath, Sequence[Union[StrPath, tuple[StrPath, float]]]]


@dataclasses.dataclass(frozen=True, repr=False)
class Result(Summarized, Generic[Proto, AnyReport]):
    """A new proto, with the report and the summary that the command would print."""

    model: Proto
    report: AnyReport
    summary: str

    def __repr__(self) -> str:
        return self.summary


def _result(call: Call, model: Any, report: Any) -> Any:
    if Call.RESULT not in call.models:
        return report
    return Result(type(model).FromString(call.models[Call.RESULT]), report, report.summary)


def _folder(path: StrPath) -> StrPath:
    if not os.path.isdir(path):
        raise Error(f"{os.fspath(path)!r} is not a folder")
    return path


class Shared(TypedDict, total=False):
    data_folder: StrPath | None
    progress: Progress | bool


class Choice(Shared, total=False):
    target: str | None
    extra_rules: Rule | Sequence[Rule]
    rules_file: StrPath | Sequence[StrPath]
    assume: Sequence[str]
    flags: Sequence[str]


class OptimizeOptions(Choice, total=False):
    rules: Sequence[str | Rule]
    skip: Sequence[str]
    fp16: bool | Literal["auto", "unchecked"]
    keep_io_types: bool | Sequence[str]
    keep_outputs: Sequence[str]
    keep_inputs: Sequence[str]
    dim: Mapping[str, int] | None
    opset: int | None
    quantize: Literal["int4", "int8"] | None
    last_logits: bool
    require: Sequence[str]
    verify: bool
    external_data: bool
    overwrite: bool
    device: str | None


class ExplainOptions(Choice, total=False):
    rule: str | Rule | None
    fp16: bool


class VerifyOptions(Shared, total=False):
    dim: Mapping[str, int] | None
    tolerance: float | None
    seed: int | None
    device: str | None


class MergeOptions(Shared, total=False):
    allow_missing: bool
    part: str | None
    external_data: bool
    overwrite: bool


@overload
def optimize(model: Model, output: StrPath, **options: Unpack[OptimizeOptions]) -> Report: ...
@overload
def optimize(model: Proto, output: None = None, **options: Unpack[OptimizeOptions]) -> Result[Proto, Report]: ...
def optimize(
    model: Model,
    output: StrPath | None = None,
    *,
    target: str | None = None,
    rules: Sequence[str | Rule] = (),
    extra_rules: Rule | Sequence[Rule] = (),
    rules_file: StrPath | Sequence[StrPath] = (),
    skip: Sequence[str] = (),
    assume: Sequence[str] = (),
    fp16: bool | Literal["auto", "unchecked"] = False,
    keep_io_types: bool | Sequence[str] = False,
    keep_outputs: Sequence[str] = (),
    keep_inputs: Sequence[str] = (),
    dim: Mapping[str, int] | None = None,
    opset: int | None = None,
    quantize: Literal["int4", "int8"] | None = None,
    last_logits: bool = False,
    require: Sequence[str] = (),
    verify: bool = False,
    external_data: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    flags: Sequence[str] = (),
    data_folder: StrPath | None = None,
    progress: Progress | bool = True,
) -> Report | Result[Any, Report]:
    """Rewrites a model. With an output it returns the report, and without one a Result. A proto is never changed.

    `rules` are the only ones to run, and `extra_rules` run before the shipped ones. `flags` are further words for the
    command, such as `--clip-skip=1`.
    """
    call = Call(data_folder, progress)
    words = ["optimize", call.model(model), *call.output(output, model), *device_flags(device), *flags]
    call.added(extra_rules)
    words += flags_of(target=target, rules=call.added(rules), rules_file=rules_file, skip=skip, assume=assume)
    words += flags_of(fp16=fp16, keep_io_types=keep_io_types, keep_outputs=keep_outputs, keep_inputs=keep_inputs)
    words += flags_of(dim=dim, opset=opset, quantize=quantize, last_logits=last_logits, require=require, verify=verify)
    return _result(call, model, call.run(words + flags_of(external_data=external_data, overwrite=overwrite)))


def optimize_folder(folder: StrPath, output: StrPath, **options: Unpack[OptimizeOptions]) -> FolderReport:
    """`optimize` for a pipeline's folder, whose report has one for each model."""
    report: Any = optimize(_folder(folder), output, **options)
    return report


def explain(
    model: Model,
    *,
    target: str | None = None,
    rule: str | Rule | None = None,
    extra_rules: Rule | Sequence[Rule] = (),
    rules_file: StrPath | Sequence[StrPath] = (),
    node: str | None = None,
    assume: Sequence[str] = (),
    fp16: bool = False,
    flags: Sequence[str] = (),
    data_folder: StrPath | None = None,
    progress: Progress | bool = True,
) -> Explanation:
    """Says why a fusion does not fire, and what is left to fuse."""
    call = Call(data_folder, progress)
    call.added(extra_rules)
    words = flags_of(target=target, rule=call.added([rule] if rule else []), rules_file=rules_file)
    return call.run(["explain", call.model(model), *words, *flags_of(node=node, assume=assume, fp16=fp16), *flags])


def explain_folder(folder: StrPath, **options: Unpack[ExplainOptions]) -> FolderExplanation:
    explanation: Any = explain(_folder(folder), **options)
    return explanation


def verify(
    original: Model,
    rewritten: Model,
    *,
    inputs: Inputs | Sequence[Inputs] = (),
    dim: Mapping[str, int] | None = None,
    tolerance: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    data_folder: StrPath | None = None,
    progress: Progress | bool = True,
) -> Verification:
    """Runs both models. Each of `inputs` is a folder, or a dict of NumPy arrays by name.

    Answers that differ are no exception: see `passed` in the result.
    """
    call = Call(data_folder, progress)
    feeds = [call.feed(feed) for feed in ([inputs] if isinstance(inputs, (str, os.PathLike, Mapping)) else inputs)]
    words = flags_of(inputs=feeds, dim=dim, tolerance=tolerance, seed=seed) + device_flags(device)
    return call.run(["verify", call.model(original), call.model(rewritten), *words], failure_is_result=True)


def verify_folder(original: StrPath, rewritten: StrPath, **options: Unpack[VerifyOptions]) -> FolderVerification:
    verification: Any = verify(_folder(original), rewritten, **options)
    return verification


@overload
def merge_lora(model: Model, adapters: Adapters, output: StrPath, **options: Unpack[MergeOptions]) -> MergeReport: ...
@overload
def merge_lora(
    model: Proto, adapters: Adapters, output: None = None, **options: Unpack[MergeOptions]
) -> Result[Proto, MergeReport]: ...
def merge_lora(
    model: Model,
    adapters: Adapters,
    output: StrPath | None = None,
    *,
    allow_missing: bool = False,
    part: str | None = None,
    external_data: bool = False,
    overwrite: bool = False,
    data_folder: StrPath | None = None,
    progress: Progress | bool = True,
) -> MergeReport | Result[Any, MergeReport]:
    """Adds adapters to the weights of a model or a pipeline's folder. Each is a path, or a path and its scale."""
    call = Call(data_folder, progress)
    entries = [adapters] if isinstance(adapters, (str, os.PathLike)) else adapters
    scaled = [f"{os.fspath(entry[0])}:{entry[1]}" if isinstance(entry, tuple) else entry for entry in entries]
    words = ["lora", "merge", call.model(model), *call.output(output, model)]
    words += flags_of(adapter=scaled, allow_missing=allow_missing, part=part)
    return _result(call, model, call.run(words + flags_of(external_data=external_data, overwrite=overwrite)))
