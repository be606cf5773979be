"""Compiles each header alone, under g++ and clang, with warnings as errors, and checks that it leaves no macro.

    ./dev headers [PART_OF_A_PATH...]

To save time, a header starts from the largest of a few precompiled ones that it includes anyway.
"""

import concurrent.futures
import functools
import os
import pathlib
import re
import subprocess
import sys
import tempfile

ROOT = pathlib.Path(__file__).resolve().parents[1]
OURS = (str(ROOT / "include"), str(ROOT / "rules"))
HEADERS = {str(path.relative_to(root)): path for root in OURS for path in sorted(pathlib.Path(root).rglob("*.hpp"))}
PREFIX = pathlib.Path(sys.prefix)
FLAGS = ["-std=c++20", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror", "-DONNX_ML"]
FLAGS += ["-DONNX_NAMESPACE=onnx", *(f"-I{folder}" for folder in OURS)]
FLAGS += [f"-isystem{PREFIX}/include", f"-isystem{PREFIX}/include/eigen3"]
COMPILERS = {"g++": "gch", "clang++": "pch"}
BASES = ["tensor/tensor", "ir/graph", "analysis/layout", "match/find", "runner/call", "io/save", "core"]
BASES += ["optimize/optimize"]


def compile_text(text: str, *command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([*command, *FLAGS, "-xc++", "-"], input=text, capture_output=True, text=True, check=False)


def leaked_macros(text: str) -> set[str]:
    """Those that one of our files defines and none undefines, and those of others that one of ours undefines."""
    changed: set[str] = set()
    is_ours = False
    for line in compile_text(text, "g++", "-E", "-dD").stdout.splitlines():
        if place := re.match(r'# \d+ "(.*)"', line):
            is_ours = place[1].startswith(OURS)
        elif is_ours and (macro := re.match(r"#(?:define|undef) (\w+)", line)):
            changed ^= {macro[1]}
    return changed - {"MAP_TYPE"}  # pop_macro, which restores it, shows as #undef


@functools.cache
def includes_in(name: str) -> list[str]:
    path = next(path for root in OURS if (path := pathlib.Path(root, name)).exists())
    return re.findall(r"^#include <(graft/.+)>", path.read_text(), re.MULTILINE)


@functools.cache
def included_by(name: str) -> frozenset[str]:
    """At any depth. The headers of support/os include each other."""
    found: set[str] = set()
    pending = [name]
    while pending:
        fresh = set(includes_in(pending.pop())) - found
        found |= fresh
        pending += fresh
    return frozenset(found)


def precompile(base: str, compiler: str, work: str) -> pathlib.Path:
    header = pathlib.Path(work, compiler, base.replace("/", "_"))
    header.parent.mkdir(exist_ok=True)
    header.write_text(f"#include <{base}>\n")
    subprocess.run(
        [compiler, *FLAGS, "-c", "-xc++-header", header, "-o", f"{header}.{COMPILERS[compiler]}"], check=True
    )
    return header


def main(*parts: str) -> int:
    names = [name for name in HEADERS if not parts or any(part in name for part in parts)]
    faults = [f"the macro {macro} leaks" for macro in leaked_macros("".join(f"#include <{n}>\n" for n in names))]
    bases = sorted((f"graft/{base}.hpp" for base in BASES), key=lambda base: -len(included_by(base)))
    with tempfile.TemporaryDirectory() as work, concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        made = {(base, cxx): pool.submit(precompile, base, cxx, work) for base in bases for cxx in COMPILERS}

        def check(name: str, compiler: str) -> str:
            start = [f"-include{made[base, compiler].result()}" for base in bases if base in included_by(name)]
            done = compile_text(f"#include <{name}>\n", compiler, "-fsyntax-only", *start[:1])
            return done.stderr[:2000] or (f"{compiler} fails on {name}" if done.returncode else "")

        jobs = [pool.submit(check, name, compiler) for name in names for compiler in COMPILERS]
        faults += [job.result() for job in jobs if job.result()]
    print(*faults or [f"{len(names)} headers compile alone"], sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
