"""Runs the libFuzzer targets, starting from the fixtures, the models here, random graphs and ONNX's test data.

    ./dev fuzz [SECONDS [TARGET...]]

Each target runs for ten minutes unless told otherwise. Its corpus and findings stay in build/fuzz.
"""

import concurrent.futures
import json
import os
import pathlib
import re
import subprocess
import sys

import numpy as np
import onnx

ROOT = pathlib.Path(__file__).parents[2]
BUILD = ROOT / "build/fuzz"
ONNX_DATA = pathlib.Path(onnx.__file__).parent / "backend/test/data"
LONGEST = 20_000


def copy_small(paths: list[pathlib.Path], corpus: pathlib.Path) -> None:
    for index, path in enumerate(paths):
        if path.stat().st_size < LONGEST:
            (corpus / f"onnx{index}").write_bytes(path.read_bytes())


def seed_models(corpus: pathlib.Path) -> None:
    copy_small(sorted(ONNX_DATA.glob("*/*/model.onnx")) + sorted((ROOT / "tests/fuzz").glob("*.onnx")), corpus)
    settings = {"GRAFT_SEEDS": "0,400", "GRAFT_SEEDS_TO": str(corpus)}
    subprocess.run([ROOT / "build/default/test-differential", "random graphs*"], env=os.environ | settings, check=True)


def seed_tensors(corpus: pathlib.Path) -> None:
    copy_small(
        sorted(ONNX_DATA.glob("node/test_cast*/*/*.pb")) + sorted(ONNX_DATA.glob("node/test_if*/*.onnx")), corpus
    )
    for code in ("f2", "f4", "f8", "i1", "i8", "u8", "?"):
        np.save(corpus / f"rows_{ord(code[0])}{code[1:]}.npy", np.ones((2, 3), code))
    np.save(corpus / "columns.npy", np.ones((2, 3, 4), order="F"))


def seed_adapters(corpus: pathlib.Path) -> None:
    """Two layers of each fixture, since a short input mutates to more effect."""
    for index, path in enumerate(sorted((ROOT / "tests/fixtures/adapters").rglob("*.safetensors"))):
        data = path.read_bytes()
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        layers = sorted({name.split(".lora")[0] for name in header if ".lora" in name})[:2]
        kept = {name: entry for name, entry in header.items() if name.startswith((*layers, "__"))}
        config = path.with_name("adapter_config.json")
        settings = json.loads(config.read_text() if config.exists() else "{}")
        settings = {key: value for key, value in settings.items() if value}
        (corpus / f"seed{index}").write_text(f"{json.dumps(kept)}\0{json.dumps(settings)}")
        (corpus / f"file{index}").write_bytes(data[:256])


def seed_rules(corpus: pathlib.Path) -> None:
    """The rules of the docs, and the one-line texts of the parser's tests."""
    texts = re.findall(r"```rules\n(.*?)```", (ROOT / "docs/rule-files.md").read_text(), re.DOTALL)
    texts += re.findall(r'"(rule r.*?)",', (ROOT / "tests/language/parse_test.cpp").read_text())
    for index, text in enumerate(texts):
        (corpus / f"seed{index}").write_text(text)


SEEDS = {"model": seed_models, "tensor": seed_tensors, "adapter": seed_adapters, "rules": seed_rules}


def fuzz(target: str, seconds: str) -> int:
    corpus = BUILD / f"{target}-corpus"
    if not corpus.exists():
        corpus.mkdir()
        SEEDS[target](corpus)
    flags = [f"-max_total_time={seconds}", f"-max_len={LONGEST}", "-timeout=20", f"-artifact_prefix={BUILD}/{target}-"]
    flags.append("-detect_leaks=0")  # after each input; the check at the exit stays
    os.environ.setdefault("ASAN_OPTIONS", "malloc_context_size=0:detect_stack_use_after_return=0")
    with (BUILD / f"{target}.log").open("w+") as log:
        status = subprocess.run([BUILD / f"{target}-fuzzer", corpus, *flags], stderr=log, check=False).returncode
        log.seek(0)
        print(f"{target}:", "".join(log.readlines()[-60 if status else -1 :]), end="", flush=True)
    return status


if __name__ == "__main__":
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(any(list(pool.map(lambda name: fuzz(name, [*sys.argv[1:], "600"][0]), sys.argv[2:] or SEEDS))))
