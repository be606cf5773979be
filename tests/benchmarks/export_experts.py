"""Exports a trained mixture of experts with Optimum's inputs and outputs, for faster.py.

pip install torch==2.16.0 transformers==5.27.1 onnxscript
python tests/benchmarks/export_experts.py FOLDER

It downloads 2.7 GB from Hugging Face, and writes 5.3 GB.
"""

import pathlib
import sys
from typing import Any

import torch
import transformers

NAME = "ibm-granite/granite-3.1-1b-a400m-instruct"


class Step(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Any, mask: Any, positions: Any, past: list[Any]) -> Any:
        cache = transformers.DynamicCache()
        for key, value in zip(past[::2], past[1::2], strict=True):
            layer = transformers.cache_utils.DynamicLayer()
            layer.keys, layer.values, layer.is_initialized = key, value, True
            cache.layers.append(layer)
        logits = self.model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def main(folder: pathlib.Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        NAME, dtype=torch.float32, experts_implementation="batched_mm"
    )
    config = model.config
    names = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    size = config.hidden_size // config.num_attention_heads
    past = [torch.zeros(2, config.num_key_value_heads, 5, size) for _ in names]
    ids, mask = torch.ones(2, 3, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64)
    rows, tokens, old, total = (torch.export.Dim(name) for name in ("batch", "tokens", "past", "total"))
    fresh = {0: rows, 1: tokens}
    folder.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        Step(model).eval(),
        (ids, mask, torch.arange(5, 8).repeat(2, 1), past),
        folder / "model.onnx",
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past_key_values.{name}" for name in names)],
        output_names=["logits", *(f"present.{name}" for name in names)],
        dynamic_shapes=(fresh, {0: rows, 1: total}, fresh, [{0: rows, 2: old}] * len(past)),
    )
    config.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(NAME).save_pretrained(folder)


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
