"""Exports two small pipelines with Optimum, optimizes each folder, and compares the images before and after.

pip install -r tests/fixtures/requirements.txt optimum-onnx==0.1.0 onnxruntime==1.32.0
python tests/benchmarks/pipeline.py build/default/onnx-graft WORK_FOLDER
"""

import json
import pathlib
import shutil
import subprocess
import sys
from typing import Any

import diffusers
import numpy as np
import torch
import transformers
from optimum.exporters.onnx import main_export
from optimum.onnxruntime import ORTDiffusionPipeline

# The flags, and the largest difference in a pixel that runs from 0 to 1.
RUNS = [
    ([], 1e-4),
    (["--target", "tensorrt"], 1e-4),
    (["--target", "onnx", "--clip-skip", "0", "--external-data"], 1e-4),
    (["--fp16"], 2e-2),
    (["--fp16", "auto", "--keep-io-types", "--verify"], 2e-2),
]


def make_tokenizer(folder: pathlib.Path) -> Any:
    """Each letter is a token."""
    letters = "abcdefghijklmnopqrstuvwxyz"
    words = ["<|startoftext|>", "!", "<|endoftext|>", *letters, *(f"{letter}</w>" for letter in letters)]
    (folder / "vocab.json").write_text(json.dumps({word: index for index, word in enumerate(words)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    return transformers.CLIPTokenizer(folder / "vocab.json", folder / "merges.txt", model_max_length=77)


def make_pipeline(is_xl: bool, folder: pathlib.Path) -> Any:
    text = transformers.CLIPTextConfig(
        vocab_size=64, hidden_size=32, intermediate_size=48, projection_dim=32, num_hidden_layers=3,
        num_attention_heads=4, bos_token_id=0, eos_token_id=2,
    )  # fmt: skip
    unet: dict[str, Any] = {"cross_attention_dim": 32}
    if is_xl:
        unet = {"cross_attention_dim": 64, "use_linear_projection": True, "addition_embed_type": "text_time"}
        unet |= {"addition_time_embed_dim": 8, "projection_class_embeddings_input_dim": 80}
    parts = {
        "unet": diffusers.UNet2DConditionModel(
            sample_size=8, block_out_channels=(32, 64), layers_per_block=1, norm_num_groups=8,
            down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"), **unet,
        ),
        "vae": diffusers.AutoencoderKL(
            block_out_channels=(8, 8, 16, 16), norm_num_groups=4, sample_size=64,
            down_block_types=("DownEncoderBlock2D",) * 4, up_block_types=("UpDecoderBlock2D",) * 4,
        ),
        "text_encoder": transformers.CLIPTextModel(text),
        "tokenizer": make_tokenizer(folder),
        "scheduler": diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
    }  # fmt: skip
    if is_xl:
        second = transformers.CLIPTextModelWithProjection(text)
        return diffusers.StableDiffusionXLPipeline(**parts, text_encoder_2=second, tokenizer_2=parts["tokenizer"])
    return diffusers.StableDiffusionPipeline(
        **parts, safety_checker=None, feature_extractor=None, requires_safety_checker=False
    )


def make_image(folder: pathlib.Path) -> Any:
    pipeline = ORTDiffusionPipeline.from_pretrained(folder)
    pipeline.set_progress_bar_config(disable=True)
    noise = torch.randn(1, 4, 8, 12, generator=torch.manual_seed(1))
    return pipeline("a red fox", height=64, width=96, num_inference_steps=5, latents=noise, output_type="np").images


def main(tool: str, work: pathlib.Path) -> int:
    work.mkdir(exist_ok=True)
    failures = 0
    for name in ("sd", "sdxl"):
        exported, optimized = work / name, work / f"{name}-optimized"
        if not exported.exists():
            torch.manual_seed(0)
            make_pipeline(name == "sdxl", work).save_pretrained(work / f"{name}-torch")
            main_export(str(work / f"{name}-torch"), exported, task="text-to-image")
        before = make_image(exported)
        for flags, tolerance in RUNS:
            shutil.rmtree(optimized, ignore_errors=True)
            subprocess.run([tool, "optimize", exported, "-o", optimized, *flags], check=True, stdout=subprocess.DEVNULL)
            error = np.abs(make_image(optimized) - before).max()
            failures += not error <= tolerance
            print(f"{name} {' '.join(flags)}: largest difference {error:.1e}, pixels spread by {before.std():.2f}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], pathlib.Path(sys.argv[2])))
