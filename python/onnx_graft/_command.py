"""Runs the command in this process, on paths and on models in memory, and reads its JSON."""

from __future__ import annotations

import importlib.util
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import _core
from ._display import SummarizedDict
from ._errors import CheckFailed, Error
from ._models import Model, StrPath, encoded, serialized
from ._progress import Progress, reporting
from ._rules import Rule


def flags(**options: object) -> list[str]:
    """`keep_outputs=["a", "b"]` is `--keep-outputs a --keep-outputs b`, and `dim={"B": 1}` is `--dim B=1`."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, Mapping):
            words += [f"{flag}={key}={entry}" for key, entry in value.items()]
        elif value is not None and value is not False:
            entries = value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
            words += [f"{flag}={os.fspath(entry) if isinstance(entry, os.PathLike) else entry}" for entry in entries]
    return words


def device_flags(device: str | None) -> list[str]:
    """`ort` is this interpreter's ONNX Runtime, which need not be that of the `python3` on the path."""
    package = importlib.util.find_spec("onnxruntime") if device == "ort" else None
    return flags(device=device, ort_library=os.path.dirname(package.origin) if package and package.origin else None)


class Call:
    """One run of the command, with what it gets in memory."""

    RESULT = "<result>"

    def __init__(self, data_folder: StrPath | None, progress: Progress | bool) -> None:
        self.data_folder = data_folder
        self.progress = progress
        self.models: dict[str, bytes] = {}
        self.inputs: dict[str, dict[str, Any]] = {}
        self.rules: list[Rule] = []

    def model(self, model: Model) -> str:
        if isinstance(model, (str, os.PathLike)):
            return os.path.join(os.curdir, model)  # so that it reads as no flag, and as no flag's optional word
        word = f"<model {len(self.models) + 1}>"
        self.models[word] = serialized(model)
        return word

    def output(self, output: StrPath | None, model: Model) -> list[str]:
        if output is None and isinstance(model, (str, os.PathLike)):
            raise TypeError("a model in a file needs an output; pass a proto to get one back")
        if output is None:
            self.models[self.RESULT] = b""
        return flags(output=self.RESULT if output is None else output)

    def feed(self, feed: StrPath | Mapping[str, Any]) -> StrPath:
        if not isinstance(feed, Mapping):
            return feed
        word = f"<inputs {len(self.inputs) + 1}>"
        self.inputs[word] = dict(feed)
        return word

    def added(self, rules: Rule | Sequence[str | Rule]) -> list[str]:
        """The names of these rules. Those that are not built in are checked, and join the run."""
        entries = [rules] if isinstance(rules, (str, Rule)) else rules
        for rule in entries:
            if isinstance(rule, Rule) and rule not in self.rules:
                rule._require_checked(self.progress)
                self.rules.append(rule)
        return [rule.name if isinstance(rule, Rule) else rule for rule in entries]

    def run(self, words: Sequence[str], failure_is_result: bool = False) -> Any:
        line = [encoded(word) for word in [*words, "--json"]]
        sources = tuple(rule._source for rule in self.rules)
        with reporting(self.progress) as progress:
            status, out, err, summary, verification = _core.run(
                line, self.models, encoded(self.data_folder or ""), self.inputs, sources, progress
            )
        report: Any = SummarizedDict(json.loads(out)) if out else None
        if verification:
            report, summary = SummarizedDict(verification=json.loads(verification)), err
        if report is not None:
            report.summary = summary
        if status == 0 or (status == 1 and failure_is_result):
            return report
        message = err.strip().removeprefix("onnx-graft: ")
        raise CheckFailed(message, report) if status == 1 else Error(message)
