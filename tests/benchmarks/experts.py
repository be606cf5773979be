"""Mixtures of experts: what rewriting one of over 8 GB costs beside `cp`, and how fast each spelling then runs.

pip install numpy onnx onnxruntime
python tests/benchmarks/experts.py build/default/onnx-graft WORK_FOLDER

The models are stacks of expert blocks with random weights, in the sizes of Qwen3-30B-A3B, written as the exporters
write them. The large one takes 10 GB in WORK_FOLDER, and as much again for a copy.
"""

import functools
import pathlib
import shutil
import subprocess
import sys
import timeit
from typing import Any

from measuring import copy_command, measure_writing

WIDTH, INNER, EXPERTS, CHOICES = 2048, 768, 128, 8
SPELLINGS = ["loop", "dense", "gathered"]
TARGETS = ["ort-cpu", "ort-cpu@1.32"]
LENGTHS = [1, 16, 256]
TURNS = 7


class Writer:
    """Streams each weight to the data file as it is made."""

    def __init__(self, folder: pathlib.Path, experts: int) -> None:
        import numpy as np

        self.data, self.experts, self.random = (folder / "model.data").open("wb"), experts, np.random.default_rng(0)
        self.nodes: list[Any] = []
        self.weights: list[Any] = []

    def weight(self, *shape: int) -> str:
        import numpy as np
        import onnx

        tensor = onnx.TensorProto(name=f"w{len(self.weights)}", dims=shape, data_type=1, data_location=1)
        start = self.data.tell()
        for _ in range(shape[0] if len(shape) == 3 else 1):
            self.data.write(((self.random.random(shape[-2:], np.float32) - 0.5) / 16).tobytes())
        for key, value in {"location": "model.data", "offset": start, "length": self.data.tell() - start}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.weights.append(tensor)
        return str(tensor.name)

    def op(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        import numpy as np
        import onnx

        names = []
        for given in inputs:
            if not isinstance(given, str):
                self.weights.append(onnx.numpy_helper.from_array(np.array(given), f"c{len(self.weights)}"))
            names.append(given if isinstance(given, str) else self.weights[-1].name)
        results = [f"v{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(onnx.helper.make_node(kind, names, results, **attributes))
        return results if outputs > 1 else results[0]

    def gated(self, gate: str, up: str) -> Any:
        return self.op("Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), up)

    def loop(self, x: str, chosen: str, weights: str) -> Any:
        op = self.op
        masks = op("Transpose", op("OneHot", chosen, self.experts, [0, 1]), perm=[2, 1, 0])
        listed, total = op("Reshape", weights, [-1, 1]), op("ConstantOfShape", op("Shape", x))
        for expert in range(self.experts):
            found = op("NonZero", op("Gather", masks, expert))
            slot, token = op("Gather", found, 0), op("Gather", found, 1)
            rows = op("Gather", x, token)
            hidden = self.gated(*(op("MatMul", rows, self.weight(WIDTH, INNER)) for _ in range(2)))
            factors = op("Gather", listed, op("Add", op("Mul", token, CHOICES), slot))
            term = op("Mul", op("MatMul", hidden, self.weight(INNER, WIDTH)), factors)
            total = op("ScatterND", total, op("Unsqueeze", token, [1]), term, reduction="add")
        return total

    def dense(self, x: str, chosen: str, weights: str, logits: str) -> Any:
        op = self.op
        sparse = op("ScatterElements", op("ConstantOfShape", op("Shape", logits)), chosen, weights, axis=1)
        rows = op("Reshape", op("Tile", x, [self.experts, 1]), [self.experts, -1, WIDTH])
        both = op("MatMul", rows, self.weight(self.experts, WIDTH, 2 * INNER))
        results = op(
            "MatMul", self.gated(*op("Split", both, outputs=2, axis=2)), self.weight(self.experts, INNER, WIDTH)
        )
        return op("ReduceSum", op("Mul", results, op("Unsqueeze", op("Transpose", sparse), [2])), [0], keepdims=0)

    def gathered(self, x: str, chosen: str, weights: str) -> Any:
        op = self.op
        picks = op("Reshape", chosen, [-1, 1])
        rows = op("Reshape", op("Expand", op("Unsqueeze", x, [1]), [1, CHOICES, 1]), [-1, WIDTH, 1])
        both = op("MatMul", op("GatherND", self.weight(self.experts, 2 * INNER, WIDTH), picks), rows)
        down = op("GatherND", self.weight(self.experts, WIDTH, INNER), picks)
        results = op(
            "Reshape", op("MatMul", down, self.gated(*op("Split", both, outputs=2, axis=1))), [-1, CHOICES, WIDTH]
        )
        return op("ReduceSum", op("Mul", results, op("Unsqueeze", weights, [2])), [1], keepdims=0)


def write_model(folder: pathlib.Path, spelling: str, layers: int, experts: int) -> None:
    import onnx

    writer, x = Writer(folder, experts), "x"
    for _ in range(layers):
        logits = writer.op("MatMul", x, writer.weight(WIDTH, experts))
        best, chosen = writer.op("TopK", writer.op("Softmax", logits), [CHOICES], outputs=2)
        routed = (x, chosen, writer.op("Div", best, writer.op("ReduceSum", best, [1])))
        x = writer.op(
            "Add", x, writer.dense(*routed, logits) if spelling == "dense" else getattr(writer, spelling)(*routed)
        )
    writer.data.close()
    ports = [[onnx.helper.make_tensor_value_info(name, 1, ["T", WIDTH])] for name in ("x", x)]
    graph = onnx.helper.make_graph(writer.nodes, "experts", ports[0], ports[1], writer.weights)
    model = onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 17)])
    (folder / "model.onnx").write_bytes(model.SerializeToString())


def written(folder: pathlib.Path, spelling: str, layers: int, experts: int) -> pathlib.Path:
    """In a process of its own, whose memory the measured commands do not inherit."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    subprocess.run([sys.executable, __file__, "--write", folder, spelling, str(layers), str(experts)], check=True)
    return folder / "model.onnx"


def time_rewriting(tool: str, work: pathlib.Path, spelling: str) -> None:
    model, out = written(work / "large", spelling, 4, EXPERTS), work / "out"
    commands = (
        copy_command(model.parent, out),
        [tool, "optimize", model, "-o", out / "m.onnx", "--target=ort-cpu@1.32"],
    )
    copying, rewriting = (measure_writing(command, model.parent, out, repeats=2) for command in commands)
    assert "experts: fired 4" in rewriting.output, rewriting.output
    size = (model.parent / "model.data").stat().st_size / 1e9
    print(f"| {spelling} | {size:.1f} GB | {copying.seconds:.1f} s | {rewriting.seconds:.1f} s |", end=" ")
    print(f"{rewriting.megabytes:.0f} MB |", flush=True)
    for folder in (model.parent, out):
        shutil.rmtree(folder)


def optimized(tool: str, model: pathlib.Path, *flags: str) -> pathlib.Path:
    path = model.with_name("".join(flags).strip("-") + ".onnx")
    subprocess.run([tool, "optimize", model, "-o", path, *flags], check=True, capture_output=True)
    return path


def time_in_turns(paths: list[pathlib.Path], lengths: list[int], threads: int, error: float) -> list[list[float]]:
    """For each number of tokens, each model's median seconds. The answers may differ by `error`, relatively."""
    import numpy as np
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # an idle session would take a core
    sessions = [ort.InferenceSession(path, options) for path in paths]
    medians = []
    for tokens in lengths:
        feed = {"x": np.random.default_rng(1).standard_normal((tokens, WIDTH), np.float32)}
        runs = [functools.partial(session.run, None, feed) for session in sessions]
        first, *others = (run()[0] - feed["x"] for run in runs)
        assert all(np.linalg.norm(other - first) < error * np.linalg.norm(first) for other in others)
        times = [[timeit.timeit(run, number=1) for run in runs] for _ in range(TURNS)]
        medians.append(np.median(times, axis=0).tolist())
    return medians


def time_spelling(tool: str, work: pathlib.Path, spelling: str) -> None:
    model = written(work / "small", spelling, 1, 32)
    paths = [model, *(optimized(tool, model, f"--target={target}") for target in TARGETS)]
    lengths = LENGTHS[:2] if spelling == "gathered" else LENGTHS  # it copies 150 MB of weights for each token
    medians = time_in_turns(paths, lengths, 1, 1e-4)
    cells = (", ".join(f"{seconds * 1e3:.0f}" for seconds in own) for own in zip(*medians, strict=True))
    print(f"| {spelling} |", " | ".join(cells), "|", flush=True)


def time_operators(tool: str, work: pathlib.Path, experts: int) -> None:
    """MoE over the loop, and QMoE over the loop with the same codes."""
    model = written(work / "small", "loop", 1, experts)
    for name, flags, error in (("MoE", [], 1e-4), ("QMoE", ["--quantize=int4", "--int8-share=0"], 0.05)):
        paths = [optimized(tool, model, f"--target={target}", *flags) for target in TARGETS]
        medians = (time_in_turns(paths, LENGTHS, threads, error) for threads in (1, 2))
        cells = (", ".join(f"{fused / loop:.2f}" for loop, fused in own) for own in medians)
        print(f"| {name} | {experts} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--write":
        write_model(pathlib.Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]), int(sys.argv[5]))
    else:
        print("| Spelling | Weights | cp | optimize | Memory |")
        for name in SPELLINGS:
            time_rewriting(sys.argv[1], pathlib.Path(sys.argv[2]), name)
        print("| Spelling | Export | ort-cpu | ort-cpu@1.32 |")
        for name in SPELLINGS:
            time_spelling(sys.argv[1], pathlib.Path(sys.argv[2]), name)
        print("| Operator | Experts | One thread | Two |")
        for count in (32, EXPERTS):
            time_operators(sys.argv[1], pathlib.Path(sys.argv[2]), count)
