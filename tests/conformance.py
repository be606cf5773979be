"""Runs the ONNX standard's node tests through `onnx-graft run`.

    ./dev onnx

A test passes, or is refused with the name of what is not supported. Any other outcome makes this exit 1.
"""

import argparse
import collections
import concurrent.futures
import pathlib
import re
import subprocess
import sys
import tempfile
import warnings
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

LEAST_PASSED_SHARE = 0.6
NEWEST_STORED_OPSET = 26  # of onnx 1.21, the last whose package holds the tests as files
NEVER_REFUSED = re.compile(r"^test_(attention|rotary_embedding|\w*normalization|batchnorm|instancenorm|mvn|lrn)")
Arrays = list[np.ndarray[Any, Any]]


def read_tensors(folder: pathlib.Path, prefix: str) -> Arrays:
    count = len(list(folder.glob(f"{prefix}_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(str(folder / f"{prefix}_{i}.pb"))) for i in range(count)]


def agree(actual: Arrays, expected: Arrays) -> bool:
    """With the standard's tolerances. 16-bit floats get two units in the last place: it rounds at every step."""
    if [(a.shape, a.dtype) for a in actual] != [(e.shape, e.dtype) for e in expected]:
        return False
    for a, e in zip(actual, expected, strict=True):
        rtol = {"float16": 2**-9, "bfloat16": 2**-6}.get(a.dtype.name, 1e-3)
        if a.dtype.kind in "iub":
            if not np.array_equal(a, e):
                return False
        elif not np.allclose(a.astype(np.float64), e.astype(np.float64), rtol=rtol, atol=1e-7, equal_nan=True):
            return False
    return True


def corrected_attention(node: onnx.NodeProto, inputs: Arrays) -> Arrays:
    """The outputs of an Attention node by the definition as it was corrected after onnx 1.21."""
    given = dict(zip([i for i, name in enumerate(node.input) if name], inputs, strict=True))
    attribute = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    q, k, v = given[0], given[1], given[2]
    if q.ndim == 3:
        heads = [attribute[name] for name in ("q_num_heads", "kv_num_heads", "kv_num_heads")]
        q, k, v = (x.reshape(*x.shape[:2], n, -1).swapaxes(1, 2) for x, n in zip((q, k, v), heads, strict=True))
    start = given[4].shape[2] if 4 in given else 0
    if 4 in given:
        k, v = np.concatenate([given[4], k], 2), np.concatenate([given[5], v], 2)
    keys, values = (np.repeat(x, q.shape[1] // k.shape[1], 1).astype(np.float64) for x in (k, v))
    raw = q @ keys.swapaxes(2, 3) * attribute.get("scale", q.shape[3] ** -0.5)
    cap = attribute.get("softcap", 0)
    capped = cap * np.tanh(raw / cap) if cap else raw
    mask = given.get(3, np.zeros(()))
    masked = capped + (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask)
    if attribute.get("is_causal"):
        masked = np.where(np.tri(q.shape[2], k.shape[2], start, dtype=bool), masked, -np.inf)
    top = masked.max(3, keepdims=True)
    weights = np.exp(masked - np.where(np.isinf(top), 0, top))
    weights /= np.maximum(weights.sum(3, keepdims=True), 1)
    y = weights @ values
    if given[0].ndim == 3:
        y = y.swapaxes(1, 2).reshape(*given[0].shape[:2], -1)
    outputs = [y, k, v, [raw, capped, masked, weights][attribute.get("qk_matmul_output_mode", 0)]]
    return [output.astype(q.dtype) for output, name in zip(outputs, node.output, strict=False) if name]


def saturated_product(_: onnx.NodeProto, inputs: Arrays) -> Arrays:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = (x.astype(np.float64) for x in inputs)
    steps = np.rint((a - a_zero) @ (b - b_zero) * a_scale * b_scale / scale) + zero
    limits = np.iinfo(inputs[7].dtype)
    return [np.clip(steps, limits.min, limits.max).astype(inputs[7].dtype)]


def precise_inverse_dft(_: onnx.NodeProto, inputs: Arrays) -> Arrays:
    y = np.fft.ifft(inputs[0].astype(np.float64) @ np.array([1, 1j]), axis=1)
    return [np.stack([y.real, y.imag], -1).astype(inputs[0].dtype)]


# Tests whose recorded outputs are not what the definition gives. They are judged by the definition, written out here.
CORRECTIONS = {
    "test_attention_": (corrected_attention, "it encodes the old definition of Attention"),
    "test_qlinearmatmul_": (saturated_product, "it wraps around where the standard says to saturate"),
    "test_dft_inverse": (precise_inverse_dft, "it records a rounding error of 2e-7 where the answer is 0"),
}


def judge(tool: str, test: pathlib.Path) -> tuple[str, str]:
    """The verdict on one test, and its reason."""
    data = test / "test_data_set_0"
    with tempfile.TemporaryDirectory() as folder:
        command = [tool, "run", str(test / "model.onnx"), "--inputs", str(data), "--outputs", folder]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        reason = done.stderr.strip().removeprefix("onnx-graft: ")
        if done.returncode:
            is_named = done.returncode == 2 and "support" in reason and not NEVER_REFUSED.match(test.name)
            return "refused" if is_named else "WRONG", reason
        actual = read_tensors(pathlib.Path(folder), "output")
    expected = read_tensors(data, "output")
    if agree(actual, expected):
        return "passed", ""
    nodes = onnx.load(test / "model.onnx").graph.node
    if any(node.op_type.startswith("Random") for node in nodes):
        return "random", "it records one draw of NumPy's generator"
    for prefix, (define, fault) in CORRECTIONS.items():
        is_listed = test.name.startswith(prefix) and len(nodes) == 1
        if is_listed and agree(actual, define(nodes[0], read_tensors(data, "input"))):
            return "corrected", fault
    return "WRONG", "the outputs differ"


def write_newer_tests(folder: pathlib.Path) -> None:
    """Those of later opsets, and of Attention's windows, which came later to opset 25."""
    from onnx.backend.test.case import node

    with warnings.catch_warnings(action="ignore"):
        cases = node.collect_testcases("")
    for case in cases:
        opset = max((entry.version for entry in case.model.opset_import if not entry.domain), default=0)
        if opset <= NEWEST_STORED_OPSET and not re.match(r"test_attention.*window", case.name):
            continue
        data = folder / case.name / "test_data_set_0"
        data.mkdir(parents=True)
        onnx.save(case.model, data.parent / "model.onnx")
        for prefix, arrays in zip(("input", "output"), case.data_sets[0], strict=True):
            for index, array in enumerate(arrays):
                if isinstance(array, np.ndarray | np.generic | onnx.TensorProto):
                    tensor = (
                        array if isinstance(array, onnx.TensorProto) else numpy_helper.from_array(np.asarray(array))
                    )
                    onnx.save_tensor(tensor, data / f"{prefix}_{index}.pb")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tool", help="the path of onnx-graft")
    parser.add_argument("--verbose", action="store_true", help="list the refused tests too")
    options = parser.parse_args()
    stored = pathlib.Path(onnx.__file__).parent / "backend/test/data/node"
    counts: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as made, concurrent.futures.ThreadPoolExecutor() as pool:
        if not stored.exists():
            write_newer_tests(pathlib.Path(made))
        tests = sorted((stored if stored.exists() else pathlib.Path(made)).iterdir())
        for test, (verdict, reason) in zip(tests, pool.map(lambda t: judge(options.tool, t), tests), strict=True):
            counts[verdict] += 1
            if verdict != "passed" and (verdict != "refused" or options.verbose):
                print(f"{verdict:9} {test.name}: {reason}")
    print(f"{len(tests)} tests of onnx {onnx.__version__}:", ", ".join(f"{n} {v}" for v, n in counts.most_common()))
    return int(counts["WRONG"] > 0 or counts["passed"] < LEAST_PASSED_SHARE * len(tests))


if __name__ == "__main__":
    sys.exit(main())
