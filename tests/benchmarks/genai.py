"""Compares `optimize --for genai --quantize int4` with onnxruntime-genai's own builder, on SmolLM2.

pip install onnxruntime-genai "transformers>=5" torch onnx-ir
python tests/benchmarks/genai.py build/default/onnx-graft EXPORT WORK_FOLDER [FLAG...]

EXPORT is the folder that trained_models.py has Optimum write. Both models run in onnxruntime-genai, on one thread.
"""

import functools
import json
import pathlib
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pydoc_data import topics
from typing import Any

import numpy as np
import onnxruntime_genai as genai
from measuring import median_bounds

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = {
    "GPL-3": pathlib.Path("/usr/share/common-licenses/GPL-3").read_text(),
    "Python's data model": topics.topics["objects"] + topics.topics["types"],
}
CHAT = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
TOKENS, ROUNDS, STEPS = 1024, 21, 32


def load(folder: pathlib.Path) -> Any:
    config = genai.Config(str(folder))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": 1}}}}))
    return genai.Model(config)


def start(model: Any, prompt: Any, **options: Any) -> Any:
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(**{"max_length": 2 * TOKENS, **options})
    generator = genai.Generator(model, parameters)
    generator.append_tokens(prompt)
    return generator


def perplexity(model: Any, text: str) -> float:
    """Token by token, since a model may give the logits of the last one only."""
    tokens = genai.Tokenizer(model).encode(text)[:TOKENS]
    generator, losses = start(model, tokens[:1]), []
    for token in tokens[1:]:
        logits = generator.get_logits().ravel().astype(float)
        losses.append(np.log(np.exp(logits - logits.max()).sum()) + logits.max() - logits[token])
        generator.append_tokens([token])
    return float(np.exp(np.mean(losses)))


def answer(model: Any) -> str:
    tokenizer = genai.Tokenizer(model)
    prompt = tokenizer.encode(CHAT)
    generator = start(model, prompt, max_length=len(prompt) + 24)
    while not generator.is_done():
        generator.generate_next_token()
    return str(tokenizer.decode(generator.get_sequence(0)[len(prompt) :]))


def timed(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def seconds(models: list[Any], prompt: Any) -> tuple[list[float], list[list[float]]]:
    """Each model's time for the prompt, and for each token after it. They take turns token by token."""
    generators: list[Any] = []

    def prefill(model: Any) -> None:
        generators.append(start(model, prompt, min_length=2 * TOKENS - 1))
        generators[-1].generate_next_token()

    prefills = [timed(functools.partial(prefill, model)) for model in models]
    return prefills, [[timed(generator.generate_next_token) for generator in generators] for _ in range(STEPS)]


def print_times(step: str, times: Any) -> None:
    theirs, ours = np.median(times, axis=0) * 1e3
    ratios = [own / other for other, own in times]
    low, high = median_bounds(ratios)
    print(f"{step}: {theirs:.1f} and {ours:.1f} ms, ratio {np.median(ratios):.2f} ({low:.2f} to {high:.2f})")


def main(tool: str, export: str, work: str, *flags: str) -> None:
    folders = {name: pathlib.Path(work, name) for name in ("builder", "graft")}
    if not folders["builder"].exists():
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", NAME, "-p", "int4", "-e", "cpu"]
        places = ["-o", str(folders["builder"]), "-c", f"{work}/cache"]
        subprocess.run([*builder, *places, "--extra_options", "hf_token=false"], check=True)
    shutil.rmtree(folders["graft"], ignore_errors=True)
    command = [tool, "optimize", export, "-o", str(folders["graft"]), "--for", "genai"]
    subprocess.run([*command, *(flags or ("--quantize", "int4"))], check=True, stdout=subprocess.DEVNULL)
    models = {name: load(folder) for name, folder in folders.items()}
    for name, model in models.items():
        size = sum(file.stat().st_size for file in folders[name].glob("model.onnx*"))
        scores = ", ".join(f"{perplexity(model, text):.2f} on {title}" for title, text in TEXTS.items())
        print(f"{name}: {size / 1e6:.1f} MB; perplexity {scores}; {answer(model)!r}", flush=True)
    tokens = genai.Tokenizer(models["builder"]).encode(TEXTS["GPL-3"])
    for length, rounds in ((64, ROUNDS), (TOKENS, 7)):
        results = [seconds(list(models.values()), tokens[:length]) for _ in range(rounds)]
        print_times(f"a prompt of {length}", [prefills for prefills, _ in results])
        print_times(f"a token after {length}", [pair for _, steps in results for pair in steps])


if __name__ == "__main__":
    main(*sys.argv[1:])
