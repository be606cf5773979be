"""Measures `optimize --verify` on two trained models with large activations. It exits 1 if one fails or needs 1.5 GB.

python tests/benchmarks/verify_memory.py build/default/onnx-graft MODEL...

The figures are for the encoder that trained_models.py exports for whisper-tiny, and for `onnx/model.onnx` of
onnx-community/Kokoro-82M-v1.0-ONNX on Hugging Face.
"""

import json
import pathlib
import sys
import tempfile

from measuring import measure

MOST_MEGABYTES = 1500


def main(tool: str, *models: str) -> int:
    print("| Model | Samples | Rewrites | Seconds | Peak MB |\n|---|---|---|---|---|")
    within_budget = True
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            report = pathlib.Path(folder, "report.json")
            run = measure([tool, "optimize", model, "-o", f"{folder}/out.onnx", "--verify", "--report", report])
            found = json.loads(report.read_text())["verification"]
        print(f"| {model} | {len(found['runs'])} | {found['rewrites']} | {run.seconds:.0f} | {run.megabytes:,.0f} |")
        within_budget = within_budget and run.megabytes < MOST_MEGABYTES
    return int(not within_budget)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
