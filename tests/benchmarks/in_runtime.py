"""Prints how fast ONNX Runtime runs a full-size model on the CPU with its default options, as JSON.

python tests/benchmarks/in_runtime.py MODEL
"""

import json
import statistics
import sys
import time
from typing import Any

import numpy as np
import onnxruntime

PROMPT = 256
NEW_TOKENS = 16
generator = np.random.default_rng(0)


def timed(session: Any, feed: dict[str, Any]) -> tuple[float, list[Any]]:
    start = time.perf_counter()
    outputs = session.run(None, feed)
    return time.perf_counter() - start, outputs


def unet(session: Any) -> dict[str, float]:
    """One step for a 512 by 512 image."""
    shapes = {"sample": (1, 4, 64, 64), "timestep": (1,), "context": (1, 77, 768)}
    feed = {name: generator.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    return {"step, s": min(timed(session, feed)[0] for _ in range(3))}


def decoder(session: Any) -> dict[str, float]:
    names = [entry.name for entry in session.get_inputs() if entry.name.startswith("past")]

    def step(tokens: int, cache: list[Any]) -> tuple[float, list[Any]]:
        past = cache[0].shape[2]
        feed = {
            "input_ids": generator.integers(1000, size=(1, tokens)),
            "attention_mask": np.ones((1, past + tokens), np.int64),
            "position_ids": np.arange(past, past + tokens)[None],
        }
        seconds, outputs = timed(session, feed | dict(zip(names, cache, strict=True)))
        return seconds, outputs[1:]

    empty = [np.zeros((1, 8, 0, 64), np.float32)] * len(names)
    prefill, cache = min((step(PROMPT, empty) for _ in range(3)), key=lambda result: result[0])
    times = []
    for _ in range(NEW_TOKENS):
        seconds, cache = step(1, cache)
        times.append(seconds)
    return {"prefill, tokens/s": PROMPT / prefill, "decode, tokens/s": 1 / statistics.median(times)}


if __name__ == "__main__":
    loaded = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
    print(json.dumps(unet(loaded) if loaded.get_inputs()[0].name == "sample" else decoder(loaded)))
