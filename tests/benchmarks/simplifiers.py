"""Sets onnx-graft beside onnxslim and onnxsim on trained vision models: nodes, run time, and each tool's own time.

pip install torch transformers timm onnx onnxruntime onnxslim onnxsim
python tests/benchmarks/simplifiers.py build/default/onnx-graft WORK_FOLDER

It downloads about 300 MB from Hugging Face.
"""

import pathlib
import statistics
import sys
import time

import numpy as np
import onnx
import onnxruntime as ort
from measuring import measure

# Each with its class in transformers, and the height and width that it runs on.
MODELS = {
    "microsoft/resnet-50": ("AutoModelForImageClassification", 224),
    "timm/efficientnet_b0.ra_in1k": ("AutoModelForImageClassification", 224),
    "facebook/detr-resnet-50": ("AutoModelForObjectDetection", 384),
}
TURNS = 15


def export(name: str, path: pathlib.Path) -> None:
    import torch
    import transformers

    kind, size = MODELS[name]
    model = getattr(transformers, kind).from_pretrained(name).eval()

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, image: torch.Tensor) -> torch.Tensor:
            return self.model(image).logits

    example = (torch.rand(1, 3, size, size),)
    torch.onnx.export(
        Logits().eval(),
        example,
        path,
        input_names=["image"],
        dynamic_axes={"image": {0: "B"}},
        opset_version=17,
        dynamo=False,
    )


def commands(tool: str, source: pathlib.Path, out: pathlib.Path) -> dict[str, list[object]]:
    return {
        "onnx-graft": [tool, "optimize", source, "-o", out],
        "onnx-graft --target onnx": [tool, "optimize", source, "-o", out, "--target", "onnx"],
        "onnxslim": [sys.executable, "-m", "onnxslim", source, out],
        "onnxsim": [sys.executable, "-m", "onnxsim", source, out],
    }


def open_session(path: pathlib.Path) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return ort.InferenceSession(path, options, ["CPUExecutionProvider"])


def compare(name: str, tool: str, work: pathlib.Path) -> None:
    source, out = work / f"{name.split('/')[1]}.onnx", work / "out.onnx"
    if not source.exists():
        export(name, source)
    rows = {"original": (source, 0.0)}
    for label, command in commands(tool, source, out).items():
        seconds = measure(command).seconds
        rows[label] = (out.rename(work / f"result{len(rows)}.onnx"), seconds)
    size = MODELS[name][1]
    feed = {"image": np.random.default_rng(0).random((1, 3, size, size), np.float32)}
    sessions = {label: open_session(path) for label, (path, _) in rows.items()}
    answers = {label: session.run(None, feed)[0] for label, session in sessions.items()}
    times: dict[str, list[float]] = {label: [] for label in rows}
    for _ in range(TURNS):
        for label, session in sessions.items():
            began = time.perf_counter()
            session.run(None, feed)
            times[label].append(time.perf_counter() - began)
    for label, (path, seconds) in rows.items():
        nodes = sum(node.op_type != "Constant" for node in onnx.load(path).graph.node)
        ratio = statistics.median(own / first for own, first in zip(times[label], times["original"], strict=True))
        error = np.linalg.norm(answers[label] - answers["original"]) / np.linalg.norm(answers["original"])
        print(f"| {name} | {label} | {nodes} | {ratio:.2f} | {seconds:.1f} s | {error:.0e} |", flush=True)


if __name__ == "__main__":
    folder = pathlib.Path(sys.argv[2])
    folder.mkdir(exist_ok=True)
    print("| Model | Tool | Nodes | Run time | The tool's time | Error |")
    for model_name in MODELS:
        compare(model_name, sys.argv[1], folder)
