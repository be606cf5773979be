"""Compiles each header alone, under g++ and clang, with warnings as errors, and checks that it leaves no macro.

./dev headers [PART_OF_A_PATH...]
"""

import concurrent.futures
import os
import pathlib
import re
import subprocess
import sys

ROOT = pathlib.Path(__file__).resolve().parents[1]
OURS = (str(ROOT / "include"), str(ROOT / "rules"))
PREFIX = pathlib.Path(sys.prefix)
FLAGS = ["-std=c++20", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror", "-DONNX_ML"]
FLAGS += ["-DONNX_NAMESPACE=onnx", *(f"-I{folder}" for folder in OURS)]
FLAGS += [f"-isystem{PREFIX}/include", f"-isystem{PREFIX}/include/eigen3", "-xc++", "-"]


def compile_text(text: str, *command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([*command, *FLAGS], input=text, capture_output=True, text=True, check=False)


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


def main(*parts: str) -> int:
    headers = [str(path.relative_to(root)) for root in OURS for path in sorted(pathlib.Path(root).rglob("*.hpp"))]
    lines = [f"#include <{name}>\n" for name in headers if not parts or any(part in name for part in parts)]
    faults = [f"the macro {macro} leaks" for macro in sorted(leaked_macros("".join(lines)))]
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [pool.submit(compile_text, line, cxx, "-fsyntax-only") for line in lines for cxx in ("g++", "clang++")]
        faults += [job.result().stderr[:2000] for job in jobs if job.result().returncode or job.result().stderr]
    print(*faults or [f"{len(lines)} headers compile alone"], sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
