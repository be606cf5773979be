"""Runs decoders on ONNX Runtime's WebGPU provider, and compares with the originals on the CPU.

pip install numpy onnxruntime onnxruntime-ep-webgpu   # or numpy and onnxruntime-webgpu
python tests/benchmarks/webgpu.py build/default/onnx-graft [--target T] [--keys N]... [MODEL...]

By default it takes the decoders in tests/fixtures. Without a GPU, install conda-forge's mesa-lavapipe and
libvulkan-loader, add their lib folder to LD_LIBRARY_PATH, set VK_ICD_FILENAMES to lvp_icd.x86_64.json, and pass
`--keys 7`: with that driver, a step of several tokens is right only up to 8 keys.
"""

import argparse
import functools
import importlib.util
import json
import pathlib
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np
import onnxruntime as ort

FIXTURES = pathlib.Path(__file__).parent.parent / "fixtures"
DECODERS = ["llama", "llama_fp16", "llama_lora", "llama_opset23", "qwen3_dynamo", "gpt2"]
KEY_COUNTS = [7, 24, 70, 300, 1100]


def steps_of(keys: int, any_padding: bool) -> dict[str, tuple[np.ndarray, int]]:
    """Each step's mask, and how many of its tokens are new."""
    full, right, left = np.ones(keys), np.arange(keys) < keys * 0.6, np.arange(keys) >= keys * 0.3
    steps = {"prompt": ([full, right], keys), "chunk": ([full], keys // 2), "decode": ([full, full], 1)}
    if any_padding:
        steps |= {"left prompt": ([full, left], keys), "left decode": ([full, left], 1)}
    return {name: (np.array(rows, np.int64), new) for name, (rows, new) in steps.items()}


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


def open_on_webgpu(path: pathlib.Path, options: Any) -> Any:
    if "WebGpuExecutionProvider" in ort.get_available_providers() and not plug_in_devices():
        return ort.InferenceSession(path, options, ["WebGpuExecutionProvider"])
    options.add_provider_for_devices(plug_in_devices()[:1], {})
    return ort.InferenceSession(path, options)


@functools.cache
def plug_in_devices() -> list[Any]:
    if not importlib.util.find_spec("onnxruntime_ep_webgpu"):
        return []
    plug_in = importlib.import_module("onnxruntime_ep_webgpu")
    ort.register_execution_provider_library("webgpu", plug_in.get_library_path())
    return [device for device in ort.get_ep_devices() if device.ep_name == plug_in.get_ep_name()]


def check(
    command: list[str], source: pathlib.Path, flags: list[str], key_counts: list[int], folder: pathlib.Path
) -> bool:
    output = folder / "out.onnx"
    subprocess.run([*command, str(source), "-o", str(output), *flags], capture_output=True, check=True)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    original = ort.InferenceSession(source, options, ["CPUExecutionProvider"])
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    rewritten = open_on_webgpu(output, options)
    errors = {
        f"{name} {keys}": step_error(original, rewritten, mask, new)
        for keys in key_counts
        if keys <= 32 or not source.stem.startswith("gpt2")  # its table of positions ends there
        for name, (mask, new) in steps_of(keys, any_padding=not flags).items()
    }
    events = [event.get("args", {}) for event in json.loads(pathlib.Path(rewritten.end_profiling()).read_text())]
    placed = {(event["op_name"], event["provider"]) for event in events if "Attention" in event.get("op_name", "")}
    tolerance = 2e-2 if "float16" in original.get_inputs()[3].type else 1e-4
    wrong = [f"WRONG: {step} {error:.0e}" for step, error in errors.items() if not error < tolerance]
    print(source.stem, *flags, *placed, f"{len(errors)} steps, {np.max(list(errors.values())):.0e}", *wrong, flush=True)
    return not wrong and {provider for _, provider in placed} == {"WebGpuExecutionProvider"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tool")
    parser.add_argument("models", nargs="*", type=pathlib.Path, default=[FIXTURES / f"{n}.onnx" for n in DECODERS])
    parser.add_argument("--target", default="ort-webgpu")
    parser.add_argument("--keys", type=int, action="append", help=f"in place of {KEY_COUNTS}")
    arguments = parser.parse_intermixed_args()
    ort.set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as temporary:
        results = [
            check(
                [arguments.tool, "optimize", "--target", arguments.target],
                model,
                chosen,
                arguments.keys or KEY_COUNTS,
                pathlib.Path(temporary),
            )
            for model in arguments.models
            for chosen in (["--assume", "right-padding"], [])
            if chosen or "opset23" not in model.stem  # by default it keeps its own operator
        ]
    sys.exit(int(not all(results)))
