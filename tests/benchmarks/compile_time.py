"""Prints how long one_rule.cpp takes to compile at -O0, with no cache and no precompiled header.

CXX names the compiler, and CMAKE_PREFIX_PATH the folders that hold the libraries; `./dev bench` sets both.
"""

import os
import pathlib
import statistics
import subprocess
import tempfile
import time

RUNS = 5
ROOT = pathlib.Path(__file__).resolve().parents[2]
CASES = [("one rule", [], 5), ("one rule, load and save", ["-DWITH_LOAD_AND_SAVE"], 10)]


def compile_once(flags: list[str]) -> float:
    prefixes = filter(None, os.environ.get("CMAKE_PREFIX_PATH", "").split(os.pathsep))
    includes = [f"-I{ROOT}/include", *(f"-isystem{prefix}/include" for prefix in prefixes)]
    source = str(ROOT / "tests/benchmarks/one_rule.cpp")
    with tempfile.TemporaryDirectory() as folder:
        command = [os.environ.get("CXX", "g++"), "-std=c++20", "-O0", *includes, *flags, "-c", source]
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True)
        return time.perf_counter() - start


if __name__ == "__main__":
    for name, flags, budget in CASES:
        times = [compile_once(flags) for _ in range(RUNS)]
        spread = f"{min(times):.1f} to {max(times):.1f} s in {RUNS} runs"
        print(f"{name:24} {statistics.median(times):4.1f} s  ({spread}; budget {budget} s)")
