"""Runs the command that the wheel holds, and reads its JSON."""

from __future__ import annotations

import importlib.util
import json
import os
import pathlib
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, Union

PROGRAM = pathlib.Path(__file__).parent / "bin" / "onnx-graft"
StrPath = Union[str, "os.PathLike[str]"]


class Error(Exception):
    """Bad input or bad usage. Nothing was written."""


class CheckFailed(Error):
    """What `verify` or `require` asked of `optimize` does not hold. Nothing was written."""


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


def run(words: Sequence[str], *paths: StrPath, failure_is_result: bool = False) -> Any:
    # With a leading folder, no path reads as a flag or as a flag's optional word.
    command = [str(PROGRAM), *words, "--json", *(os.path.join(os.curdir, path) for path in paths)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            out, err = child.communicate()
        except BaseException:
            child.terminate()  # it then removes what it has begun to write
            child.wait()
            raise
    if child.returncode == 0 or (child.returncode == 1 and failure_is_result):
        return json.loads(out)
    message = err.decode(errors="replace").strip().removeprefix("onnx-graft: ")
    raise (CheckFailed if child.returncode == 1 else Error)(message or f"it ended with status {child.returncode}")
