"""Time and peak memory of a command. A child starts with its parent's peak, so this imports nothing large."""

import dataclasses
import os
import pathlib
import shutil
import subprocess
import time
from collections.abc import Sequence


@dataclasses.dataclass
class Run:
    seconds: float
    megabytes: float
    output: str


def measure(command: Sequence[object]) -> Run:
    start = time.perf_counter()
    child = subprocess.Popen(
        [str(word) for word in command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    output = child.stdout.read() if child.stdout else ""
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        errors = (
            [line for line in output.splitlines() if "Error" in line] or output.strip().splitlines() or ["no output"]
        )
        raise ChildProcessError(errors[-1] if os.WIFEXITED(status) else "killed, as for memory")
    return Run(time.perf_counter() - start, usage.ru_maxrss / 1024, output)


def measure_writing(command: Sequence[object], source: pathlib.Path, out: pathlib.Path, repeats: int = 5) -> Run:
    """The fastest run, with the folder `source` in the page cache, `out` empty, and nothing waiting to go to the disk.

    A virtual machine is several times slower to fill memory that it has not used lately, so the runs follow each other.
    """
    runs = []
    for _ in range(repeats):
        subprocess.run(["cat", *source.iterdir()], stdout=subprocess.DEVNULL, check=True)
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        os.sync()
        runs.append(measure(command))
    return Run(min(run.seconds for run in runs), max(run.megabytes for run in runs), runs[-1].output)


def copy_command(source: pathlib.Path, out: pathlib.Path) -> list[object]:
    return ["cp", "-r", "--reflink=never", source, out]
