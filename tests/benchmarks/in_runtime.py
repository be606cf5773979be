"""Keeps a full-size model in ONNX Runtime, on the CPU with its default options. For each task that standard input
names, it prints the seconds that the task took.

echo prefill | python tests/benchmarks/in_runtime.py MODEL
"""

import sys
import time
from typing import Any

import numpy as np
import onnxruntime

PROMPT = 256


class Session:
    def __init__(self, path: str) -> None:
        self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self.generator = np.random.default_rng(0)
        self.cache_names = [entry.name for entry in self.session.get_inputs() if entry.name.startswith("past")]
        self.cache: list[Any] = []

    def timed(self, feed: dict[str, Any]) -> float:
        start = time.perf_counter()
        outputs = self.session.run(None, feed)
        seconds = time.perf_counter() - start
        self.cache = outputs[1:]
        return seconds

    def step(self) -> float:
        """Of a UNet, for a 512 by 512 image."""
        shapes = {"sample": (1, 4, 64, 64), "timestep": (1,), "context": (1, 77, 768)}
        return self.timed({name: self.generator.standard_normal(shape, np.float32) for name, shape in shapes.items()})

    def prefill(self) -> float:
        self.cache = [np.zeros((1, 8, 0, 64), np.float32)] * len(self.cache_names)
        return self.decode(PROMPT)

    def decode(self, tokens: int = 1) -> float:
        past = self.cache[0].shape[2]
        feed = {
            "input_ids": self.generator.integers(1000, size=(1, tokens)),
            "attention_mask": np.ones((1, past + tokens), np.int64),
            "position_ids": np.arange(past, past + tokens)[None],
        }
        return self.timed(feed | dict(zip(self.cache_names, self.cache, strict=True)))


if __name__ == "__main__":
    session = Session(sys.argv[1])
    for task in sys.stdin:
        print(getattr(session, task.strip())(), flush=True)
