"""Exports trained models with Optimum, rewrites them, and compares what their users would get.

pip install -r tests/fixtures/requirements.txt optimum-onnx==0.1.0 onnxruntime==1.32.0 sentencepiece
python tests/benchmarks/trained_models.py build/default/onnx-graft WORK_FOLDER

It downloads about 1.5 GB from Hugging Face, and needs espeak-ng and sox to speak to Whisper.
"""

import collections
import json
import pathlib
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
import optimum.onnxruntime as runtime
import torch
import transformers
from optimum.exporters.onnx import main_export

TEXTS = [
    "The capital of France is",
    "Translate to German: the little boat crossed the wide river before the storm came.",
]
GREEDY = {"max_new_tokens": 16, "min_new_tokens": 16, "do_sample": False, "output_logits": True}
ATTENTION = ("GroupQueryAttention", "MultiHeadAttention", "Attention", "Softmax")
TARGETS = [["--target", target] for target in ("ort-cpu", "ort-cuda", "ort-webgpu", "onnx")]

# The tokens or labels, and the numbers behind them.
Answer = tuple[list[Any], np.ndarray]
Runner = Callable[[pathlib.Path, bool], Answer]


def generated(model: Any, inputs: Any) -> Answer:
    result = model.generate(**inputs, **GREEDY, return_dict_in_generate=True)
    return result.sequences.tolist(), torch.stack(result.logits).numpy()


def run_decoder(folder: pathlib.Path, padded: bool) -> Answer:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    inputs = tokenizer(TEXTS if padded else TEXTS[:1], padding=True, return_tensors="pt")
    return generated(runtime.ORTModelForCausalLM.from_pretrained(folder), inputs)


def tokenized(folder: pathlib.Path) -> Any:
    return transformers.AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt")


def run_encoder(folder: pathlib.Path, _: bool) -> Answer:
    states = runtime.ORTModelForFeatureExtraction.from_pretrained(folder)(**tokenized(folder)).last_hidden_state
    return states.argmax(-1).tolist(), states.numpy()


def run_t5(folder: pathlib.Path, _: bool) -> Answer:
    return generated(runtime.ORTModelForSeq2SeqLM.from_pretrained(folder), tokenized(folder))


def run_whisper(folder: pathlib.Path, _: bool) -> Answer:
    speech = subprocess.run(["espeak-ng", "--stdout", TEXTS[1]], capture_output=True, check=True).stdout
    convert = ["sox", "-t", "wav", "-", "-r", "16000", "-t", "f32", "-"]
    samples = np.frombuffer(subprocess.run(convert, input=speech, capture_output=True, check=True).stdout, np.float32)
    inputs = transformers.AutoFeatureExtractor.from_pretrained(folder)(
        samples, sampling_rate=16000, return_tensors="pt"
    )
    return generated(runtime.ORTModelForSpeechSeq2Seq.from_pretrained(folder), {**inputs, "language": "en"})


MODELS: dict[str, tuple[str, Runner]] = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("text-generation-with-past", run_decoder),
    "distilbert/distilgpt2": ("text-generation-with-past", run_decoder),
    "sentence-transformers/all-MiniLM-L6-v2": ("feature-extraction", run_encoder),
    "openai/whisper-tiny": ("automatic-speech-recognition-with-past", run_whisper),
    "google-t5/t5-small": ("text2text-generation-with-past", run_t5),
}


def operators(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators(attribute.g)


def rewrite(tool: str, source: pathlib.Path, folder: pathlib.Path, flags: list[str]) -> str:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.onnx"))
    counts: collections.Counter[str] = collections.Counter()
    for model in sorted(source.glob("*.onnx")):
        report = folder / "report.json"
        command = [tool, "optimize", str(model), "-o", str(folder / model.name), "--report", str(report), *flags]
        subprocess.run(command, capture_output=True, check=True)
        counts.update({key: json.loads(report.read_text())[key] for key in ("nodes_before", "nodes_after")})
        counts.update(op for op in operators(onnx.load(folder / model.name).graph) if op in ATTENTION)
    return ", ".join(f"{key} {count}" for key, count in counts.items())


def main(tool: str, work: pathlib.Path) -> int:
    failures = 0
    for name, (task, run) in MODELS.items():
        source = work / name.split("/")[1]
        if not source.exists():
            main_export(name, source, task=task, library_name="transformers")
            if (source / "decoder_model_merged.onnx").exists():  # Optimum runs that one, so its halves can go
                (source / "decoder_model.onnx").unlink()
                (source / "decoder_with_past_model.onnx").unlink()
        for flags in TARGETS + ([["--assume", "right-padding"]] if run is run_decoder else []):
            padded = "--assume" not in flags
            figures = rewrite(tool, source, work / "rewritten", flags)
            expected, before = run(source, padded)
            try:
                actual, after = run(work / "rewritten", padded)
            except Exception as error:  # ONNX Runtime's errors share no base class
                if "Packed" not in str(error) or "ort-cuda" not in flags:
                    raise
                print(name, *flags, figures, "packed, so only CUDA runs it", sep=" | ", flush=True)
                continue
            error_size = np.linalg.norm(after - before) / np.linalg.norm(before)
            failures += actual != expected or not error_size < 1e-4
            print(
                name,
                *flags,
                figures,
                f"same answer {actual == expected}, error {error_size:.0e}",
                sep=" | ",
                flush=True,
            )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], pathlib.Path(sys.argv[2])))
