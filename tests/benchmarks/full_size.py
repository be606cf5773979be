"""Full-size models with random weights for the benchmarks, exported by TorchScript on first use."""

import pathlib
import shutil
import subprocess
import sys
from typing import Any

sys.path.append(str(pathlib.Path(__file__).parents[1] / "fixtures"))

MODELS = {
    "sd15": "SD 1.5 UNet",
    "sdxl": "SDXL UNet, float16",
    "llama": "Llama, 1B parameters",
    "one-file": "Llama in one file",
}
# Llama 3.2 1B. Half of its layers and a small vocabulary come to just under 2 GB.
LLAMA = {"hidden_size": 2048, "intermediate_size": 8192, "num_attention_heads": 32, "num_key_value_heads": 8}
LLAMA_SIZES = {"llama": (16, 128256), "one-file": (8, 4096)}
SDXL = {
    "block_out_channels": (320, 640, 1280),
    "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
    "up_block_types": ("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
    "transformer_layers_per_block": (1, 2, 10),
    "attention_head_dim": (5, 10, 20),
    "cross_attention_dim": 2048,
    "use_linear_projection": True,
    "addition_embed_type": "text_time",
    "addition_time_embed_dim": 256,
    "projection_class_embeddings_input_dim": 2816,
}


def sd15_unet() -> Any:
    import diffusers

    return diffusers.UNet2DConditionModel(cross_attention_dim=768)


def trace(name: str) -> tuple[Any, dict[str, Any], list[str]]:
    """The module, its inputs with their dynamic axes, and its outputs."""
    import diffusers
    import torch
    import transformers
    from export import IMAGE_AXES, Wrapper
    from export_language import make_masks_traceable, with_cache

    if name in LLAMA_SIZES:
        make_masks_traceable()
        layers, words = LLAMA_SIZES[name]
        config = transformers.LlamaConfig(**LLAMA, num_hidden_layers=layers, vocab_size=words, tie_word_embeddings=True)
        return with_cache(transformers.LlamaForCausalLM(config))
    if name == "sdxl":
        torch.set_default_dtype(torch.float16)  # the other optimizers would need over 24 GB for float32
    unet = diffusers.UNet2DConditionModel(**SDXL) if name == "sdxl" else sd15_unet()
    inputs = {
        "sample": (torch.randn(1, 4, 8, 8), IMAGE_AXES),
        "timestep": (torch.ones(1), {}),
        "context": (torch.randn(1, 5, unet.config.cross_attention_dim), {0: "B", 1: "T"}),
    }
    if name == "sdxl":
        inputs |= {"text_embeds": (torch.randn(1, 1280), {0: "B"}), "time_ids": (torch.ones(1, 6), {0: "B"})}

    def call(model: Any, sample: Any, timestep: Any, context: Any, *added: Any) -> Any:
        conditions = dict(zip(("text_embeds", "time_ids"), added, strict=False))
        return model(sample, timestep, context, added_cond_kwargs=conditions).sample

    return Wrapper(unet, call), inputs, ["noise"]


def export_to(name: str, path: str) -> None:
    import torch

    torch.manual_seed(0)
    module, inputs, outputs = trace(name)
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.dim() == 1:  # fresh norms and biases are all equal, and would be stored once
                parameter.add_(torch.randn_like(parameter) * 0.02)
        torch.onnx.export(
            module.eval(),
            tuple(example for example, _ in inputs.values()),
            path,
            dynamo=False,
            opset_version=17,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={key: axes for key, (_, axes) in inputs.items()},
        )


def exported(work: pathlib.Path, name: str) -> pathlib.Path:
    """`work/name/model.onnx`. A process of its own exports it, so that later commands do not inherit its memory."""
    if not (work / name).exists():
        partial = work / f"{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        print(f"exporting {MODELS[name]}", file=sys.stderr)
        subprocess.run([sys.executable, "-W", "ignore", __file__, name, partial / "model.onnx"], check=True)
        partial.rename(work / name)
    return work / name / "model.onnx"


if __name__ == "__main__":
    export_to(*sys.argv[1:])
