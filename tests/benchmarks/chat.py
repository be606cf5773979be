"""Holds a batched chat of two turns with a decoder's export and its rewrites, and times their decoding in turns.

pip install numpy onnxruntime tokenizers
python tests/benchmarks/chat.py EXPORT_FOLDER REWRITTEN.onnx...

The folder is what trained_models.py exports for SmolLM2. It exits 1 if a model's tokens are not the export's.
"""

import pathlib
import statistics
import sys
import time
from typing import Any

import numpy as np
import onnxruntime as ort
from measuring import median_bounds
from tokenizers import Tokenizer

TURNS = [
    ["What is the capital of France?", "Name three rivers, and say where each one ends."],
    ["And of Spain?", "Why?"],
]
NEW_TOKENS = 24
ROUNDS = 41


class Conversation:
    def __init__(self, session: Any, rows: int, history: int = 0) -> None:
        self.session = session
        self.mask = np.ones((rows, history), np.int64)
        pasts = [entry for entry in session.get_inputs() if entry.name.startswith("past")]
        self.past = {p.name: np.full((rows, p.shape[1], history, p.shape[3]), 0.1, np.float32) for p in pasts}

    def feed(self, rows: list[list[int]]) -> dict[str, np.ndarray]:
        """Pads the rows on the left."""
        width = max(map(len, rows))
        ids = np.array([[-1] * (width - len(row)) + row for row in rows])
        mask = np.concatenate([self.mask, ids >= 0], axis=1)
        positions = np.maximum(mask.cumsum(1) - 1, 0)[:, -width:]
        return {"input_ids": np.maximum(ids, 0), "attention_mask": mask, "position_ids": positions, **self.past}

    def step(self, rows: list[list[int]]) -> list[list[int]]:
        feed = self.feed(rows)
        logits, *present = self.session.run(None, feed)
        self.mask, self.past = feed["attention_mask"], dict(zip(self.past, present, strict=True))
        return [[int(token)] for token in logits[:, -1].argmax(-1)]


def chat(session: Any, tokenizer: Any) -> list[list[list[int]]]:
    conversation, tokens = Conversation(session, len(TURNS[0])), []
    for questions in TURNS:
        texts = [f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n" for question in questions]
        rows = [tokenizer.encode(text).ids for text in texts]
        for _ in range(NEW_TOKENS):
            rows = conversation.step(rows)
            tokens.append(rows)
    return tokens


def time_steps(sessions: dict[str, Any], history: int, new: int, rounds: int) -> None:
    feed = Conversation(next(iter(sessions.values())), 1, history).feed([[7] * new])
    times: dict[str, list[float]] = {name: [] for name in sessions}
    for turn in range(rounds + 1):
        for name in list(sessions)[:: -1 if turn % 2 else 1]:
            time.sleep(0.1)  # the last session's threads spin for a while
            start = time.perf_counter()
            sessions[name].run(None, feed)
            times[name] += [time.perf_counter() - start] if turn else []
    export = next(iter(times.values()))
    for name, seconds in times.items():
        ratios = [after / before for after, before in zip(seconds, export, strict=True)]
        low, high = median_bounds(ratios)
        figures = (
            f"{statistics.median(seconds) * 1e3:.0f} ms, {statistics.median(ratios):.2f} ({low:.2f} to {high:.2f})"
        )
        print(f"{new} after {history}", name, figures, sep=" | ", flush=True)


def main(folder: pathlib.Path, rewritten: list[str]) -> int:
    sessions = {path: ort.InferenceSession(path) for path in [str(folder / "model.onnx"), *rewritten]}
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    for history, new, rounds in ((64, 1, ROUNDS), (1024, 1, ROUNDS), (4096, 1, ROUNDS), (0, 1024, 7)):
        time_steps(sessions, history, new, rounds)
    expected, failures = chat(next(iter(sessions.values())), tokenizer), 0
    for path in rewritten:
        try:
            outcome = "the same tokens" if chat(sessions[path], tokenizer) == expected else "other tokens"
        except Exception as error:  # ONNX Runtime's errors share no base class
            outcome = f"fails: {error}"
        print(path, outcome, sep=" | ")
        failures += outcome != "the same tokens"
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(pathlib.Path(sys.argv[1]), sys.argv[2:]))
