"""Runs one of the other optimizers as its documentation says, and prints how many attention operators it made.

python tests/benchmarks/peers.py PEER MODEL_NAME IN OUT
"""

import pathlib
import sys


def run_onnxruntime(name: str, source: str, out: str) -> list[str]:
    from onnxruntime.transformers import fusion_options, optimizer

    kind, sizes = ("unet", {}) if name.startswith("sd") else ("gpt2", {"num_heads": 32, "hidden_size": 2048})
    options = fusion_options.FusionOptions(kind)
    model = optimizer.optimize_model(source, kind, opt_level=0, optimization_options=options, **sizes)
    model.save_model_to_file(out, use_external_data_format=True)
    return [node.op_type for node in model.nodes()]


def run_onnxscript(_: str, source: str, out: str) -> list[str]:
    import onnx_ir
    from onnxscript.rewriter import ort_fusions

    model, _counts = ort_fusions.optimize_for_ort(onnx_ir.load(source))
    onnx_ir.save(model, out, external_data=pathlib.Path(out).name + ".data")
    return [node.op_type for node in model.graph]


def run_onnxslim(_: str, source: str, out: str) -> list[str]:
    import onnx
    import onnxslim

    onnxslim.slim(source, out, save_as_external_data=True)
    return [node.op_type for node in onnx.load(out, load_external_data=False).graph.node]


PEERS = {"onnxruntime": run_onnxruntime, "onnxscript": run_onnxscript, "onnxslim": run_onnxslim}

if __name__ == "__main__":
    operators = PEERS[sys.argv[1]](*sys.argv[2:])
    print(f"\n{len(operators)} {sum(op.endswith('Attention') for op in operators)}")
