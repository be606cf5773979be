"""The progress of long work."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

Progress = Callable[[str, int, int], object]


@contextlib.contextmanager
def reporting(progress: Progress | bool) -> Iterator[Progress]:
    """`True` draws a bar in a terminal or notebook, once the work has taken a while, and erases it at the end."""
    if callable(progress):
        yield progress
        return
    stream = sys.stderr
    is_seen = progress and stream is not None and (stream.isatty() or "ipykernel" in sys.modules)
    first_time = time.monotonic() + 0.5
    width = 78
    is_drawn = False

    def draw(step: str, done: int, total: int) -> None:
        nonlocal is_drawn
        if is_seen and time.monotonic() > first_time:
            share = min(done / total, 1) if total else 1
            line = f"[{'#' * int(24 * share):-<24}] {share:4.0%} {repr(step)[1:-1]}"
            print(f"\r{line:{width}.{width}}", end="", file=stream, flush=True)
            is_drawn = True

    try:
        yield draw
    finally:
        if is_drawn:
            print(f"\r{'':{width}}\r", end="", file=stream, flush=True)
