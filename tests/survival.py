"""Takes every model in the ONNX standard's test data through load and save, and through `onnx-graft optimize`.

    ./dev onnx

The first must keep every field. After the second, ONNX Runtime must give the expected outputs if it did before. So it
must when the inputs are made constants, which tests constant folding.
"""

import collections
import concurrent.futures
import pathlib
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import Message
from onnx import numpy_helper

DATA = pathlib.Path(onnx.__file__).parent / "backend/test/data"
LEAST_COMPARED = 1000
LEAST_FOLDED = 1000


def meaning(value: Any) -> Any:
    """A message without what is mere encoding: where a tensor keeps its numbers, and empty or reordered fields."""
    if isinstance(value, onnx.TensorProto) and value.data_type != onnx.TensorProto.STRING:
        return value.name, value.data_type, list(value.dims), numpy_helper.to_array(value).tobytes()
    if not isinstance(value, Message):
        return repr(value) if isinstance(value, str | bytes | int | float) else [meaning(entry) for entry in value]
    fields = {field.name: meaning(entry) for field, entry in value.ListFields() if entry not in ("", b"")}
    return {name: sorted(entry, key=repr) if name == "value_info" else entry for name, entry in fields.items()}


def read_value(path: pathlib.Path, kind: str) -> Any:
    if kind == "sequence_type":
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if kind == "optional_type":
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def read_values(folder: pathlib.Path, prefix: str, declared: list[onnx.ValueInfoProto]) -> dict[str, Any]:
    return {v.name: read_value(folder / f"{prefix}_{i}.pb", v.type.WhichOneof("value")) for i, v in enumerate(declared)}


def example(path: pathlib.Path, graph: onnx.GraphProto) -> tuple[dict[str, Any], list[Any]]:
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    if path.parent.name != "light":
        folder = path.parent / "test_data_set_0"
        return read_values(folder, "input", inputs), list(read_values(folder, "output", list(graph.output)).values())
    # The inputs of the whole networks are not stored. They count up from 0 to 1.
    shapes = {value.name: [dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim] for value in inputs}
    feed = {name: (np.arange(np.prod(s)) / np.prod(s)).reshape(s).astype(np.float32) for name, s in shapes.items()}
    return feed, [read_value(path.with_name(f"{path.stem}_output_0.pb"), "")]


def same(actual: Any, expected: Any) -> bool:
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(same, actual, expected))
    if expected is None or actual is None or (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return actual is expected
    if expected.dtype.kind != "f":
        return bool(np.array_equal(actual, expected))
    return bool(np.allclose(actual, expected, rtol=1e-3, atol=1e-7, equal_nan=True))


def failure_in_runtime(path: pathlib.Path, original: pathlib.Path, graph: onnx.GraphProto) -> str:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        feed, expected = example(original, graph)
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        actual = session.run(None, {given.name: feed[given.name] for given in session.get_inputs()})
    except Exception as error:
        return str(error)
    return "" if same(actual, expected) else "the outputs differ"


def judge_folding(build: pathlib.Path, path: pathlib.Path, scratch: pathlib.Path) -> tuple[str, str]:
    model = onnx.load(path)
    graph = onnx.load(path).graph
    feed, _ = example(path, graph)
    if path.parent.parent.name != "node" or not all(isinstance(value, np.ndarray) for value in feed.values()):
        return "compared", ""
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in feed.items())
    model.graph.ClearField("input")
    model.ir_version = max(model.ir_version, 4)
    onnx.save(model, scratch)
    if failure_in_runtime(scratch, path, graph):
        return "compared", ""
    done = subprocess.run([f"{build}/onnx-graft", "optimize", scratch, "-o", scratch], capture_output=True, text=True)
    if failure := done.stderr if done.returncode else failure_in_runtime(scratch, path, graph):
        return "WRONG", f"with constant inputs: {failure}"
    is_folded = all(node.op_type == "Identity" for node in onnx.load(scratch).graph.node)
    return "compared and folded" if is_folded else "compared", ""


def judge(build: pathlib.Path, path: pathlib.Path) -> tuple[str, str]:
    original = onnx.load(path)
    with tempfile.TemporaryDirectory() as folder:
        saved, optimized = pathlib.Path(folder, "saved.onnx"), pathlib.Path(folder, "optimized.onnx")
        for command in ["load-and-save", path, saved], ["onnx-graft", "optimize", path, "-o", optimized]:
            done = subprocess.run([f"{build}/{command[0]}", *map(str, command[1:])], capture_output=True, text=True)
            if done.returncode:
                return "WRONG", done.stderr
        if meaning(onnx.load(saved)) != meaning(original):
            return "WRONG", "load and save changed it"
        if failure_in_runtime(path, path, original.graph):
            return "kept, and not run by ONNX Runtime as expected before", ""
        failure = failure_in_runtime(optimized, path, original.graph)
        return ("WRONG", failure) if failure else judge_folding(build, path, saved)


def main(build: pathlib.Path) -> int:
    models = sorted(DATA.rglob("*.onnx"))
    counts: collections.Counter[str] = collections.Counter()
    with concurrent.futures.ProcessPoolExecutor() as pool:
        verdicts = pool.map(judge, [build] * len(models), models, chunksize=8)
        for path, (verdict, reason) in zip(models, verdicts, strict=True):
            counts[verdict] += 1
            if reason:
                print(f"{verdict} {path.relative_to(DATA)}: {reason}")
    print(f"{len(models)} models:", "; ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    folded = counts["compared and folded"]
    return int(counts["WRONG"] > 0 or counts["compared"] + folded < LEAST_COMPARED or folded < LEAST_FOLDED)


if __name__ == "__main__":
    sys.exit(main(pathlib.Path(sys.argv[1])))
