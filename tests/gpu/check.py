"""Checks and times the runner on a GPU, or on the CPU where there is none, and writes the figures as Markdown.

    ./dev gpu [--device cpu|cuda] [--figures FILE]

It needs only Python's standard library and the programs that `./dev gpu pack` builds. With PyTorch and onnx installed,
the timings have PyTorch's beside them. It exits 1 if anything fails, or runs out of time before the sanitizer's turn.
"""

import argparse
import array
import concurrent.futures
import dataclasses
import functools
import importlib.util
import json
import math
import os
import pathlib
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence

HERE = pathlib.Path(__file__).parent
FIXTURES = HERE.parent / "fixtures"
FORMS = {"default": [], "float16": ["--fp16", "unchecked", "--keep-io-types", "--assume", "right-padding"]}
TIMED_RUNS = 6  # the first uploads the weights, and is not counted


class OutOfTimeError(Exception):
    pass


class StepError(Exception):
    pass


def output_of(*command: str) -> str:
    """Empty if there is no such program, or it fails."""
    done = subprocess.run(command, capture_output=True, text=True, check=False) if shutil.which(command[0]) else None
    return done.stdout.strip() if done and done.returncode == 0 else ""


def library_path(programs: pathlib.Path) -> str:
    """PyPI's nvidia-cublas serves where no CUDA toolkit is installed."""
    wheels = [file.parent for entry in sys.path for file in pathlib.Path(entry).glob("nvidia/*/lib/libcublas.so.*")]
    return os.pathsep.join(map(str, filter(None, [programs, os.environ.get("LD_LIBRARY_PATH"), *wheels])))


def write_inputs(folder: pathlib.Path, shapes: dict[str, tuple[int, ...]]) -> None:
    folder.mkdir(parents=True)
    generator = random.Random(0)
    block = array.array("f", [generator.gauss(0, 1) for _ in range(65521)])
    for name, shape in shapes.items():
        header = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).ljust(117).encode() + b"\n"
        count = math.prod(shape)
        numbers = (block * (count // len(block) + 1))[:count]
        (folder / f"{name}.npy").write_bytes(b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + numbers.tobytes())
        generator.shuffle(block)


@dataclasses.dataclass
class Check:
    programs: pathlib.Path
    device: str
    work: pathlib.Path
    figures: pathlib.Path
    deadline: float
    failed: bool = False

    def run(self, *command: object) -> str:
        words = [str(word) for word in command]
        environment = os.environ | {
            "LD_LIBRARY_PATH": library_path(self.programs),
            "CUDA_CACHE_PATH": str(self.work / "cache"),  # the driver compiles the module's PTX once
        }
        if (left := self.deadline - time.monotonic()) <= 0:
            raise OutOfTimeError
        try:
            done = subprocess.run(words, capture_output=True, text=True, env=environment, timeout=left, check=False)
        except subprocess.TimeoutExpired as late:
            raise OutOfTimeError from late
        if done.returncode:
            raise StepError(f"{shlex.join(words)} ended with {done.returncode}:\n{(done.stdout + done.stderr)[-1500:]}")
        return done.stdout

    def write(self, line: str) -> None:
        print(line, flush=True)
        with self.figures.open("a") as file:
            print(line, file=file)

    def step(self, title: str, work: Callable[[], str], must_finish: bool = True) -> None:
        start = time.monotonic()
        try:
            result = work()
        except OutOfTimeError:
            result, self.failed = "Not finished in time", self.failed or must_finish
        except StepError as error:
            print(error, file=sys.stderr, flush=True)
            result, self.failed = "FAILED", True
        self.write(f"| {title} | {result} | {time.monotonic() - start:.0f} s |")

    def rewrite(self, model: pathlib.Path, form: str) -> pathlib.Path:
        result = self.work / f"{model.stem}-{form}.onnx"
        if not result.exists():
            self.run(self.programs / "onnx-graft", "optimize", model, "-o", result, "--target=ort-cuda", *FORMS[form])
        return result

    def kernels(self, prefix: Sequence[str] = ()) -> str:
        lines = self.run(*prefix, self.programs / "gpu-tests", self.device).splitlines()
        return next(line for line in lines if "launches" in line) + " agree with plain loops"

    def verify(self, model: pathlib.Path, form: str, prefix: Sequence[str] = ()) -> float:
        command = [self.programs / "onnx-graft", "verify", model, self.rewrite(model, form), "--device", self.device]
        output = self.run(*prefix, *command, "--json")
        report, _ = json.JSONDecoder().raw_decode(output, output.index("{"))  # a sanitizer prints around it
        return float(max(entry["error"] for entry in report["outputs"]))

    def on_fixtures(self, job: Callable[[pathlib.Path], object]) -> list[object]:
        """What the job gives for those that finish in time. It reports all that fail."""
        with concurrent.futures.ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            futures = [pool.submit(job, model) for model in sorted(FIXTURES.glob("*.onnx"))]
        errors = [error for future in futures if (error := future.exception())]
        if failures := [str(error) for error in errors if not isinstance(error, OutOfTimeError)]:
            raise StepError("\n".join(failures))
        if errors:
            print(f"{len(futures) - len(errors)} of {len(futures)} fixtures passed in time", file=sys.stderr)
            raise OutOfTimeError
        return [future.result() for future in futures]

    def verify_fixtures(self, form: str, prefix: Sequence[str] = ()) -> str:
        errors = self.on_fixtures(lambda model: self.verify(model, form, prefix))
        return f"{len(errors)} pass; the largest error is {max(e for e in errors if isinstance(e, float)):.0e}"

    def against_cpu(self) -> str:
        program = self.programs / "gpu-tests"
        return f"{len(self.on_fixtures(lambda m: self.run(program, self.device, self.rewrite(m, 'default'))))} agree"

    def timing(self, name: str, model: pathlib.Path, shapes: dict[str, tuple[int, ...]], width: int = 0) -> str:
        """Each time has the copies of the inputs and outputs in it."""
        folder = self.work / name
        write_inputs(folder / "inputs", shapes)
        peer = [sys.executable, "-B", HERE / "torch_peer.py", name, folder, width]
        if width:
            self.run(*peer, "export", model)
        fused = self.rewrite(model, "default")
        times = self.run(self.programs / "time-runner", fused, folder / "inputs", folder, self.device, TIMED_RUNS)
        ours = statistics.median(map(float, times.split()[1:]))
        if not has_pytorch():
            return f"{ours * 1e3:,.1f} ms; PyTorch is not installed"
        theirs = json.loads(self.run(*peer, "time", self.device).splitlines()[-1])
        if not theirs["error"] <= 1e-4:
            raise StepError(f"{name}: the answer differs from PyTorch's by {theirs['error']:.0e}")
        return (
            f"{ours * 1e3:,.1f} ms; PyTorch {theirs['version']} {theirs['seconds'] * 1e3:,.1f} ms; "
            f"ratio {ours / theirs['seconds']:.1f}; error {theirs['error']:.0e}"
        )

    def time_both(self) -> None:
        tokens, side, width = (4096, 64, 320) if self.device == "cuda" else (1024, 32, 64)
        heads: dict[str, tuple[int, ...]] = dict.fromkeys("qkv", (2, 8, tokens, 64))
        self.step(
            f"Attention, 2 × 8 heads of 64, {tokens:,} tokens",
            lambda: self.timing("attention", HERE / "attention.onnx", heads),
        )
        shapes: dict[str, tuple[int, ...]] = {"sample": (2, 4, side, side), "timestep": (1,)}
        if has_pytorch():
            title, model, shapes["context"] = f"{width} channels wide", self.work / "unet.onnx", (2, 77, 768)
        else:
            title, model, shapes["context"], width = "the small fixture", FIXTURES / "unet_sdpa.onnx", (2, 77, 12), 0
        self.step(f"UNet step, {title}, 2 latents of {side}×{side}", lambda: self.timing("unet", model, shapes, width))

    def sanitize(self, prefix: Sequence[str]) -> None:
        try:
            self.run(*prefix, self.programs / "gpu-tests", self.device)
        except StepError as error:
            prefix = [] if "Device not supported" in str(error) else prefix  # as in some sandboxes
        except OutOfTimeError:
            pass
        if not prefix:
            self.write("| compute-sanitizer | Does not support this device | |")
            return
        name = pathlib.Path(prefix[0]).name
        self.step(f"Kernels under {name}", lambda: self.kernels(prefix), must_finish=False)
        for form in FORMS:
            self.step(
                f"Fixtures, {form}, under {name}",
                functools.partial(self.verify_fixtures, form, prefix),
                must_finish=False,
            )


def has_pytorch() -> bool:
    return all(importlib.util.find_spec(package) for package in ("torch", "onnx", "numpy"))


def find_sanitizer() -> list[str]:
    path = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    return [path, "--error-exitcode", "9"] if path else []


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("programs", type=pathlib.Path, help="the folder that `./dev gpu pack` fills")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="cuda if nvidia-smi lists a GPU")
    parser.add_argument("--figures", type=pathlib.Path, help="by default figures.md among the programs")
    parser.add_argument("--sanitizer", type=shlex.split, help="a command in place of compute-sanitizer")
    parser.add_argument("--seconds", type=float, default=450, help="when to stop")
    options = parser.parse_args()
    gpu = output_of("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader").partition("\n")[0]
    device = options.device or ("cuda" if gpu else "cpu")
    figures = options.figures or options.programs / "figures.md"
    figures.write_text("")
    with tempfile.TemporaryDirectory() as work:
        deadline = time.monotonic() + options.seconds
        check = Check(options.programs.resolve(), device, pathlib.Path(work), figures, deadline)
        check.write(f"On CUDA: {gpu}." if device == "cuda" else "On the CPU. CUDA has not run.")
        check.write("\n| Step | Result | Took |\n|---|---|---|")
        check.step("Kernels", check.kernels)
        for form in FORMS:
            check.step(f"Fixtures for `ort-cuda`, {form}", functools.partial(check.verify_fixtures, form))
        check.step("The default forms against the CPU", check.against_cpu)
        check.time_both()
        if sanitizer := options.sanitizer or (find_sanitizer() if device == "cuda" else []):
            check.sanitize(sanitizer)
        else:
            check.write("| compute-sanitizer | Not used | |")
    return int(check.failed)


if __name__ == "__main__":
    sys.exit(main())
