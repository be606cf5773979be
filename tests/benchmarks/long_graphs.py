"""Graphs of any length: one block, repeated. In a block, `in_` and `earlier_` are the last one's `out_` and `sum_`."""

import pathlib
import re
import struct
import sys

import onnx
import onnx.parser

MARKER = 0.123456  # in a weight, it becomes a number of the block's own


def weight(name: str, *shape: int) -> str:
    count = shape[0] * (shape[1] if len(shape) > 1 else 1)
    numbers = ",".join([str(MARKER)] + ["0.5"] * (count - 1))
    return f"{name}_ = Constant<value = float{list(shape)} {{{numbers}}}>()\n"


def heads(name: str, perm: str) -> str:
    """A projection with a LoRA branch, split into heads as TorchScript writes it."""
    return f"""
        {weight(f"w{name}", 8, 8)} {weight(f"down{name}", 8, 2)} {weight(f"up{name}", 2, 8)}
        base{name}_ = MatMul(normed_, w{name}_) low{name}_ = MatMul(normed_, down{name}_)
        delta{name}_ = MatMul(low{name}_, up{name}_) sum{name}_ = Add(base{name}_, delta{name}_)
        shape{name}_ = Shape(sum{name}_) zero{name}_ = Constant<value_ints = [0]>()
        batch{name}_ = Gather(shape{name}_, zero{name}_) rest{name}_ = Constant<value_ints = [-1, 2, 4]>()
        sizes{name}_ = Concat<axis = 0>(batch{name}_, rest{name}_) split{name}_ = Reshape(sum{name}_, sizes{name}_)
        {name}_ = Transpose<perm = {perm}>(split{name}_)"""


TRANSFORMER = f"""
    {weight("gamma", 8)} normed_ = LayerNormalization(in_, gamma_, gamma_)
    {heads("q", "[0, 2, 1, 3]")} {heads("k", "[0, 2, 3, 1]")} {heads("v", "[0, 2, 1, 3]")}
    logits_ = MatMul(q_, k_) scale_ = Constant<value_float = 0.5>() scaled_ = Mul(logits_, scale_)
    weights_ = Softmax<axis = -1>(scaled_) mixed_ = MatMul(weights_, v_) back_ = Transpose<perm = [0, 2, 1, 3]>(mixed_)
    whole_ = Shape(in_) merged_ = Reshape(back_, whole_) {weight("wo", 8, 8)} projected_ = MatMul(merged_, wo_)
    gate_ = Sigmoid(projected_) silu_ = Mul(projected_, gate_) out_ = Add(silu_, in_)"""

BLOCKS = {
    "transformer": TRANSFORMER,
    "refused attention": TRANSFORMER.replace("Softmax<axis = -1>", "Softmax<axis = 2>"),
    "decoder": TRANSFORMER.replace("Softmax<axis = -1>(scaled_)", "Softmax(masked_) masked_ = Add(scaled_, causal)"),
    "constants": f"{weight('step', 8)} sum_ = Add(earlier_, step_) out_ = Add(in_, sum_)",
    "activations": "gate_ = Sigmoid(in_) out_ = Mul(in_, gate_)",
    "identities": "out_ = Identity(in_)",
    "views": "out_ = Transpose<perm = [1, 0, 2]>(in_)",
    "scalings": "factor_ = Constant<value_float = 1.5>() out_ = Mul(in_, factor_)",
    "one value read by all": "twin_ = Relu(x) out_ = Add(in_, twin_)",
    "growing shapes": "out_ = Concat<axis = 1>(in_, x)",
    "unknown shapes": "pick_ = Unique<axis = 1>(in_) wide_ = Add(pick_, in_) out_ = Relu(wide_)",
    "branches": """out_ = If(flag) <then_branch = a() => (float[B, S, 8] yes_) { yes_ = Relu(in_) },
                                    else_branch = b() => (float[B, S, 8] no_) { no_ = Neg(in_) }>""",
}


def field(number: int, payload: bytes) -> bytes:
    size, length = len(payload), b""
    while size >= 128:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def write(kind: str, nodes: int, path: pathlib.Path) -> None:
    """The bytes of one block are repeated with other names, as Python would take minutes to build each node."""
    text = re.sub(r"(\w+)_\b", r"\1_NNNNNNN", BLOCKS[kind])
    text = text.replace("in_NNNNNNN", "out_PPPPPPP").replace("earlier_NNNNNNN", "sum_PPPPPPP")
    block = onnx.parser.parse_graph(f"g () => () {{ {text} }}")
    marker = struct.pack("f", MARKER)
    template = b"".join(field(1, node.SerializeToString()) for node in block.node).split(marker)
    count = nodes // (len(block.node) + 2 * text.count("If("))
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 17]>
        g (float[B, S, 8] x, bool flag) => (float[?, ?, 8] out_{count:07})
        {{ out_0000000 = Tanh(x) sum_0000000 = Constant<value_float = 0.0>()
           length = Shape<start = 1, end = 2>(x) square = Concat<axis = 0>(length, length)
           hidden = ConstantOfShape<value = float[1] {{-1e30}}>(square)
           one = Constant<value_int = 1>() causal = Trilu(hidden, one) }}"""
    )
    graph = [model.graph.SerializeToString()]
    for index in range(1, count + 1):
        numbered = b"".join(part + struct.pack("f", index + place / 16) for place, part in enumerate(template))[:-4]
        graph.append(numbered.replace(b"NNNNNNN", b"%07d" % index).replace(b"PPPPPPP", b"%07d" % (index - 1)))
    model.ClearField("graph")
    path.write_bytes(model.SerializeToString() + field(7, b"".join(graph)))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write(sys.argv[1], int(sys.argv[2]), pathlib.Path(sys.argv[3]))
    else:
        print(*BLOCKS, sep="\n")
