"""The memory that ONNX Runtime holds for each model, over loads in many Python processes.

python tests/benchmarks/runtime_memory.py MODEL...

What glibc keeps depends on the state of the heap, so each process first imports other modules. It needs Linux.
"""

import importlib
import pathlib
import random
import statistics
import subprocess
import sys

MODULES = ["argparse", "asyncio", "decimal", "http.client", "json", "logging", "sqlite3", "ssl", "unittest"]
LOADS = 25


def load(seed: str, model: str) -> None:
    chance = random.Random(seed)
    for name in chance.sample(MODULES, chance.randint(0, len(MODULES))):
        importlib.import_module(name)
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model, options)
    status = dict(line.split(":", 1) for line in pathlib.Path("/proc/self/status").read_text().splitlines())
    print(*(int(status[key].split()[0]) * 1024 for key in ("VmHWM", "VmRSS")))
    del session


def main(*models: str) -> None:
    print("| Model | Peak: mean and range | After loading |")
    for model in models:
        commands = ([sys.executable, __file__, "--load", str(seed), model] for seed in range(LOADS))
        loads = [[int(word) / 1e6 for word in subprocess.check_output(command).split()] for command in commands]
        cells = (
            f"{statistics.mean(own):,.0f} ({min(own):,.0f} to {max(own):,.0f})" for own in zip(*loads, strict=True)
        )
        print(f"| {model} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    load(*sys.argv[2:]) if sys.argv[1] == "--load" else main(*sys.argv[1:])
