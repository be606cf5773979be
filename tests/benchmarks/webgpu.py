"""Runs the decoders in tests/fixtures on ONNX Runtime's WebGPU provider, and compares with the originals on the CPU.

pip install numpy onnxruntime-webgpu
python tests/benchmarks/webgpu.py build/default/onnx-graft

Without a GPU, install conda-forge's mesa-lavapipe and libvulkan-loader, add their lib folder to LD_LIBRARY_PATH, and
set VK_ICD_FILENAMES to lvp_icd.x86_64.json. With that driver, a step of several tokens is right only up to 8 keys.
"""

import json
import pathlib
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np
import onnxruntime as ort

FIXTURES = pathlib.Path(__file__).parent.parent / "fixtures"
FULL, RIGHT, LEFT = [1] * 7, [1, 1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 1, 1]
# Each step's mask, and how many of its tokens are new.
RIGHT_PADDED = {"prompt": ([FULL, RIGHT], 7), "chunk": ([FULL], 3), "decode": ([FULL * 4, FULL * 4], 1)}
ANY_PADDING = {**RIGHT_PADDED, "left prompt": ([FULL, LEFT], 7), "left decode": ([FULL, LEFT], 1)}


def make_feed(session: Any, mask: np.ndarray, new: int) -> dict[str, np.ndarray]:
    generator = np.random.default_rng(0)
    rows, total = mask.shape
    feed = {
        "input_ids": generator.integers(0, 40, (rows, new)),
        "attention_mask": mask,
        "position_ids": np.maximum(mask.cumsum(1) - 1, 0)[:, -new:],
    }
    for past in session.get_inputs()[3:]:
        values = generator.standard_normal((rows, past.shape[1], total - new, past.shape[3]))
        feed[past.name] = values.astype(np.float16 if "float16" in past.type else np.float32)
    return feed


def step_error(original: Any, rewritten: Any, mask: np.ndarray, new: int) -> float:
    """The largest relative error of the logits or a present, over the real tokens."""
    feed, real = make_feed(original, mask, new), mask.astype(bool)
    errors = []
    for pair in zip(original.run(None, feed), rewritten.run(None, feed), strict=True):
        before, after = (x[real[:, -new:]] if x.ndim == 3 else x.transpose(0, 2, 1, 3)[real] for x in pair)
        errors.append(np.linalg.norm(after.astype(float) - before) / np.linalg.norm(before.astype(float)))
    return float(np.max(errors))


def check(tool: str, name: str, flags: list[str], folder: pathlib.Path) -> bool:
    source, output = FIXTURES / f"{name}.onnx", folder / "out.onnx"
    command = [tool, "optimize", str(source), "-o", str(output), "--target", "ort-webgpu", *flags]
    packed = "pack-gqa: fired" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    original = ort.InferenceSession(source, options, ["CPUExecutionProvider"])
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    rewritten = ort.InferenceSession(output, options, ["WebGpuExecutionProvider"])
    steps = RIGHT_PADDED if "--assume" in flags else ANY_PADDING
    errors = {step: step_error(original, rewritten, np.array(mask), new) for step, (mask, new) in steps.items()}
    events = [event.get("args", {}) for event in json.loads(pathlib.Path(rewritten.end_profiling()).read_text())]
    placed = {(event["op_name"], event["provider"]) for event in events if "Attention" in event.get("op_name", "")}
    print(name, *flags, "packed" if packed else "separate", *placed, *(f"{k} {v:.0e}" for k, v in errors.items()))
    on_gpu = {provider for _, provider in placed} == {"WebGpuExecutionProvider"}
    return on_gpu and all(error < (2e-2 if name.endswith("fp16") else 1e-4) for error in errors.values())


if __name__ == "__main__":
    ort.set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as temporary:
        results = [
            check(sys.argv[1], model, chosen, pathlib.Path(temporary))
            for model in ("llama", "llama_fp16", "llama_lora", "llama_opset23", "qwen3_dynamo", "gpt2")
            for chosen in (["--assume", "right-padding"], [])
            if chosen or model != "llama_opset23"  # by default it keeps its own operator
        ]
    sys.exit(int(not all(results)))
