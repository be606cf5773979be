"""Time and peak memory of a command. A child starts with its parent's peak, so this imports nothing large."""

import dataclasses
import math
import os
import pathlib
import shutil
import subprocess
import threading
import time
from collections.abc import Sequence
from typing import Any


@dataclasses.dataclass
class Run:
    seconds: float
    megabytes: float
    output: str


def start(command: Sequence[object], **streams: Any) -> subprocess.Popen[str]:
    return subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True, **streams)


def measure(command: Sequence[object], most_seconds: float = 3600) -> Run:
    """Raises ChildProcessError if the command fails, and TimeoutError if it has to be stopped."""
    began = time.perf_counter()
    child = start(command, stderr=subprocess.STDOUT)
    deadline = threading.Timer(most_seconds, child.kill)
    deadline.start()
    try:
        output = child.stdout.read() if child.stdout else ""
    finally:
        deadline.cancel()
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - began
    if seconds >= most_seconds:
        raise TimeoutError
    if status != 0:
        errors = (
            [line for line in output.splitlines() if "Error" in line] or output.strip().splitlines() or ["no output"]
        )
        raise ChildProcessError(errors[-1] if os.WIFEXITED(status) else "killed, as for memory")
    return Run(seconds, usage.ru_maxrss / 1024, output)


class Worker:
    """A command that stays, and answers each line with a number."""

    def __init__(self, command: Sequence[object]) -> None:
        self.child = start(command, stdin=subprocess.PIPE)

    def ask(self, line: str) -> float:
        assert self.child.stdin and self.child.stdout
        print(line, file=self.child.stdin, flush=True)
        return float(self.child.stdout.readline())

    def finish(self) -> float:
        """Returns its peak memory in MB."""
        assert self.child.stdin
        self.child.stdin.close()
        return os.wait4(self.child.pid, 0)[2].ru_maxrss / 1024


def median_bounds(values: Sequence[float]) -> tuple[float, float]:
    """They hold the true median with a confidence of 95% or more, whatever the distribution. It takes six values."""
    count, outside = len(values), 0
    while sum(math.comb(count, below) for below in range(outside + 2)) <= 0.025 * 2**count:
        outside += 1
    return sorted(values)[outside], sorted(values)[-1 - outside]


def measure_writing(
    command: Sequence[object], source: pathlib.Path, out: pathlib.Path, repeats: int = 5, most_seconds: float = 3600
) -> Run:
    """The fastest run, with the folder `source` in the page cache, `out` empty, and nothing waiting to go to the disk.

    A virtual machine is several times slower to fill memory that it has not used lately, so the runs follow each other.
    """
    runs = []
    for _ in range(repeats):
        subprocess.run(["cat", *source.iterdir()], stdout=subprocess.DEVNULL, check=True)
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        os.sync()
        runs.append(measure(command, most_seconds))
    return Run(min(run.seconds for run in runs), max(run.megabytes for run in runs), runs[-1].output)


def copy_command(source: pathlib.Path, out: pathlib.Path) -> list[object]:
    return ["cp", "-r", "--reflink=never", source, out]
