"""Checks every #include against the table of folders in docs/architecture.md, and that rules and examples keep to the
public API."""

import pathlib
import re
import sys
from collections.abc import Iterator

ROOT = pathlib.Path(__file__).parents[1]
LIBRARIES = {"fmt": "fmt", "Eigen": "Eigen", "CLI": "CLI11", "nlohmann": "nlohmann_json", "catch2": "Catch2"}
LIBRARIES |= {"onnx": "onnx", "google": "protobuf", "range": "range-v3", "onnxruntime": "ONNX Runtime"}
LONGEST_RULE = 50


def read_table() -> dict[str, set[str]]:
    """What each folder may use: the names in its row, and the folders that those may use."""
    page = (ROOT / "docs/architecture.md").read_text()
    allowed: dict[str, set[str]] = {}
    for path, folders, libraries in re.findall(r"^\| `([\w/]+)` \|[^|]*\|([^|]*)\|([^|]*)\|$", page, re.MULTILINE):
        uses = {path.split("/")[-1], "fmt", *re.findall(r"[\w-]+", libraries)}
        for folder in re.findall(r"\w+", folders):
            uses |= allowed[folder] - set(LIBRARIES.values())  # only an earlier row, so there is no cycle
        allowed[path.split("/")[-1]] = uses
    return allowed


def used_by(path: pathlib.Path) -> Iterator[str]:
    for first, rest in re.findall(r"^#include <(\w+)/(.+)>", path.read_text(), re.MULTILINE):
        if first != "graft":
            yield from [LIBRARIES[first]] if first in LIBRARIES else []
        elif "/" in rest:
            yield rest.split("/")[0]
        else:
            yield from used_by(ROOT / "include/graft" / rest)


def faults_of(path: pathlib.Path, folder: str, allowed: dict[str, set[str]]) -> Iterator[str]:
    for used in sorted(set(used_by(path)) - allowed.get(folder, set())):
        yield f"{folder} may not use {used}"
    text = path.read_text()
    if folder in ("rules", "examples"):
        if re.search(r"\w::detail::" if folder == "rules" else r"\bdetail::", text.replace("rules::detail", "")):
            yield "it uses what is not public"
        for body, name in re.findall(r"^(struct (\w+) : Rule<.*?^\};)", text, re.MULTILINE | re.DOTALL):
            if body.count("\n") >= LONGEST_RULE:
                yield f"the rule {name} is longer than a screen"


def main() -> int:
    allowed = read_table()
    folders = [path for path in (ROOT / "include/graft").iterdir() if path.is_dir()]
    faults = [
        f"{path.relative_to(ROOT)}: {fault}"
        for folder in [*folders, ROOT / "src", ROOT / "rules", ROOT / "examples"]
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".hpp", ".cpp", ".cu", ".cuh")
        for fault in faults_of(path, folder.name, allowed)
    ]
    print(*faults or [f"{len(allowed)} folders keep to the table"], sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
