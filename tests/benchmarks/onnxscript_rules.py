"""The same five rules in onnxscript's rewriter and in onnx_graft, on the full-size SDXL UNet.

pip install . -r tests/benchmarks/requirements.txt
python tests/benchmarks/onnxscript_rules.py WORK_FOLDER

Each run is a process that reads the model, rewrites it and writes it with its weights. Three of the rules write
operators of a made-up back end, as the author of one would.
"""

import collections
import math
import pathlib
import sys
from typing import Any

from full_size import exported
from measuring import copy_command, measure, measure_writing

WRITTEN = ("QuickGelu", "Gelu", "Linear", "GroupNorm", "Attention")


def with_graft(source: str, output: str, has_bodies: bool) -> None:
    from onnx_graft import Rule, const, op, optimize, var
    from onnx_graft.patterns import ANY

    x, q, k, v, w, b = var("x"), var("q"), var("k"), var("v"), const("w"), const("b")
    normalized = op.Reshape(op.InstanceNormalization(op.Reshape(x, ANY), const("s"), ANY, epsilon=var("epsilon")), ANY)
    table: list[tuple[Any, str, str, dict[str, Any]]] = [
        (x * op.Sigmoid(x), "com.microsoft::QuickGelu", "x", {"alpha": 1.0}),
        (x * (op.Erf(x / math.sqrt(2)) + 1) * 0.5, "com.microsoft::Gelu", "x", {}),
        (x @ w + b, "npu::Linear", "xwb", {}),
        (normalized * w + b, "npu::GroupNorm", "xswb", {"epsilon": var("epsilon")}),
        (op.Softmax(q @ k, axis=-1) @ v, "npu::Attention", "qkv", {}),
    ]

    def replacement(name: str, inputs: str, attributes: dict[str, Any]) -> Any:
        def body(match: Any, builder: Any) -> Any:
            given = {key: value if key == "alpha" else match.attribute(key) for key, value in attributes.items()}
            return builder.op(name, *(match[letter] for letter in inputs), **given)

        return body if has_bodies else op[name](*map(var, inputs), **attributes)

    rules = [Rule(row[1].split("::")[1], row[0], replacement(*row[1:]), check=False) for row in table]
    optimize(source, output, rules=rules, external_data=True)


def with_onnxscript(source: str, output: str) -> None:
    import onnx_ir
    from onnxscript.rewriter import pattern

    def group_norm(op: Any, x: Any, s: Any, w: Any, b: Any, epsilon: Any) -> Any:
        groups = op.InstanceNormalization(op.Reshape(x, pattern.ANY_VALUE), s, pattern.ANY_VALUE, epsilon=epsilon)
        return op.Reshape(groups, pattern.ANY_VALUE) * w + b

    rules = [
        pattern.RewriteRule(
            lambda op, x: x * op.Sigmoid(x), lambda op, x: op.QuickGelu(x, alpha=1.0, _domain="com.microsoft")
        ),
        pattern.RewriteRule(
            lambda op, x: x * (op.Erf(x / pattern.Constant(math.sqrt(2), rel_tol=1e-3)) + 1) * 0.5,
            lambda op, x: op.Gelu(x, _domain="com.microsoft"),
        ),
        pattern.RewriteRule(
            lambda op, x, w, b: op.Add(b, op.MatMul(x, w)),
            lambda op, x, w, b: op.Linear(x, w, b, _domain="npu"),
            lambda _, x, w, b: w.const_value is not None and b.const_value is not None,
        ),
        pattern.RewriteRule(
            group_norm, lambda op, x, s, w, b, epsilon: op.GroupNorm(x, s, w, b, epsilon=epsilon, _domain="npu")
        ),
        pattern.RewriteRule(
            lambda op, q, k, v: op.MatMul(op.Softmax(op.MatMul(q, k), axis=-1), v),
            lambda op, q, k, v: op.Attention(q, k, v, _domain="npu"),
        ),
    ]
    model = onnx_ir.load(source)
    pattern.RewriteRuleSet(rules).apply_to_model(model)
    onnx_ir.save(model, output, external_data="model.data")


def print_counts(path: str) -> None:
    import onnx

    counts = collections.Counter(node.op_type for node in onnx.load(path, load_external_data=False).graph.node)
    print(", ".join(str(counts[name]) for name in WRITTEN), "|", counts.total())


def compare(work: pathlib.Path) -> None:
    source, out = exported(work, "sdxl"), work / "out"
    print(f"cp: {measure_writing(copy_command(source.parent, out), source.parent, out, 2).seconds:.1f} s")
    print(f"| Rules in | Time | Memory | {', '.join(WRITTEN)} | Nodes |")
    for kind in ("onnxscript", "patterns", "bodies"):
        run = measure_writing([sys.executable, __file__, kind, source, out / "model.onnx"], source.parent, out, 2)
        counts = measure([sys.executable, __file__, "count", out / "model.onnx"]).output.strip()
        print(f"| {kind} | {run.seconds:.1f} s | {run.megabytes:.0f} MB | {counts} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "onnxscript":
        with_onnxscript(sys.argv[2], sys.argv[3])
    elif sys.argv[1] in ("patterns", "bodies"):
        with_graft(sys.argv[2], sys.argv[3], sys.argv[1] == "bodies")
    elif sys.argv[1] == "count":
        print_counts(sys.argv[2])
    else:
        compare(pathlib.Path(sys.argv[1]))
