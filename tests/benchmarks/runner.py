"""Times a full-size Stable Diffusion 1.5 UNet step in the reference runner and in ONNX Runtime, side by side.

pip install -r tests/fixtures/requirements.txt onnxruntime==1.24.2
./dev build --target onnx-graft time-runner
python tests/benchmarks/runner.py build/default WORK_FOLDER [cpu|cuda]

The first use exports the UNet, with random weights, into WORK_FOLDER: 3.4 GB. ONNX Runtime always runs on the CPU, with
its default options. Each side loads the model once and runs six steps, of which the first is not counted.
"""

import pathlib
import statistics
import subprocess
import sys
import time

import numpy as np
import onnxruntime
from full_size import exported

STEPS = 6
SHAPES = {"sample": (1, 4, 32, 32), "timestep": (1,), "context": (1, 77, 768)}


def compare(build: pathlib.Path, model: pathlib.Path, inputs: pathlib.Path, device: str) -> str:
    outputs = inputs.with_name("outputs")
    command = [str(word) for word in (build / "time-runner", model, inputs, outputs, device, STEPS)]
    ours = [float(line) for line in subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()]
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    feed = {name: np.load(inputs / f"{name}.npy") for name in SHAPES}
    theirs = []
    for _ in range(STEPS):
        start = time.perf_counter()
        (expected,) = session.run(None, feed)
        theirs.append(time.perf_counter() - start)
    error = np.linalg.norm(np.load(outputs / "noise.npy") - expected) / np.linalg.norm(expected)
    a, b = statistics.median(ours[1:]), statistics.median(theirs[1:])
    return f"runner on {device} {a:.2f} s, ONNX Runtime {b:.2f} s, ratio {a / b:.2f}, error {error:.0e}"


def main() -> None:
    build, work = map(pathlib.Path, sys.argv[1:3])
    original, fused, inputs = exported(work, "sd15"), work / "fused.onnx", work / "inputs"
    subprocess.run([build / "onnx-graft", "optimize", original, "-o", fused], check=True, stdout=subprocess.DEVNULL)
    inputs.mkdir(exist_ok=True)
    generator = np.random.default_rng(0)
    for name, shape in SHAPES.items():
        np.save(inputs / f"{name}.npy", generator.standard_normal(shape, np.float32))
    for label, model in [("as exported", original), ("optimized", fused)]:
        print(f"{label}: {compare(build, model, inputs, [*sys.argv[3:], 'cpu'][0])}", flush=True)


if __name__ == "__main__":
    main()
