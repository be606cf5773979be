"""PyTorch's side of the timings in check.py: attention, and a UNet with Stable Diffusion's kinds of block.

    torch_peer.py attention|unet FOLDER WIDTH export FILE
    torch_peer.py attention|unet FOLDER WIDTH time DEVICE

FOLDER has `inputs`, and for a timing the runner's `y.npy`. attention.onnx beside this file is such an export.
"""

import json
import pathlib
import statistics
import sys
import time
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

INPUTS = {"attention": ["q", "k", "v"], "unet": ["sample", "timestep", "context"]}


class Attention(nn.Module):
    def forward(self, q: Any, k: Any, v: Any) -> Any:
        return functional.scaled_dot_product_attention(q, k, v)


class Heads(nn.Module):
    def __init__(self, width: int, source: int) -> None:
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(size, width, bias=False) for size in (width, source, source))
        self.out = nn.Linear(width, width)

    def forward(self, x: Any, source: Any) -> Any:
        parts = [self.q(x), self.k(source), self.v(source)]
        heads = [part.reshape(*part.shape[:2], 8, -1).transpose(1, 2) for part in parts]
        return self.out(functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))


class Block(nn.Module):
    """A residual block and a transformer block."""

    def __init__(self, inputs: int, width: int, time_width: int) -> None:
        super().__init__()
        self.first, self.second = (normed_convolution(size, width) for size in (inputs, width))
        self.time, self.shortcut = nn.Linear(time_width, width), nn.Conv2d(inputs, width, 1)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.own, self.cross = Heads(width, width), Heads(width, 768)
        self.up, self.down = nn.Linear(width, 8 * width), nn.Linear(4 * width, width)

    def forward(self, image: Any, embedding: Any, context: Any) -> Any:
        image = self.shortcut(image) + self.second(self.first(image) + self.time(embedding)[:, :, None, None])
        x = image.flatten(2).transpose(1, 2)
        normal = self.norms[0](x)
        x = x + self.own(normal, normal)
        x = x + self.cross(self.norms[1](x), context)
        values, gates = self.up(self.norms[2](x)).chunk(2, -1)
        return (x + self.down(values * functional.gelu(gates))).transpose(1, 2).reshape(image.shape)


def normed_convolution(inputs: int, outputs: int) -> Any:
    return nn.Sequential(nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))


class UNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.time = nn.Sequential(nn.Linear(1, width), nn.SiLU())
        self.start, self.end = nn.Conv2d(4, width, 3, padding=1), normed_convolution(width, 4)
        self.down = nn.ModuleList(Block(a * width, b * width, width) for a, b in [(1, 1), (1, 2), (2, 4)])
        self.up = nn.ModuleList(Block(a * width, b * width, width) for a, b in [(8, 4), (6, 2), (3, 1)])

    def forward(self, sample: Any, timestep: Any, context: Any) -> Any:
        embedding, x, skips = self.time(timestep[:, None]), self.start(sample), []
        for block in self.down:
            skips.append(block(x, embedding, context))
            x = functional.avg_pool2d(skips[-1], 2)
        for block in self.up:
            x = block(torch.cat([functional.interpolate(x, scale_factor=2.0), skips.pop()], 1), embedding, context)
        return self.end(x)


def main(name: str, folder: str, width: str, action: str, argument: str) -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False  # as in the runner
    model = (UNet(int(width)) if name == "unet" else Attention()).eval()
    inputs = [torch.from_numpy(np.load(pathlib.Path(folder, "inputs", f"{key}.npy"))) for key in INPUTS[name]]
    if action == "export":
        open_axes = {key: {2: "tokens"} for key in "qkvy"} if name == "attention" else None
        names = {"input_names": INPUTS[name], "output_names": ["y"], "dynamic_axes": open_axes}
        torch.onnx.export(model, tuple(inputs), argument, opset_version=17, dynamo=False, **names)
        return
    model.to(argument)
    times = []
    for _ in range(6):
        start = time.perf_counter()
        expected = model(*(tensor.to(argument) for tensor in inputs)).cpu().numpy()
        times.append(time.perf_counter() - start)
    error = np.linalg.norm(np.load(pathlib.Path(folder, "y.npy")) - expected) / np.linalg.norm(expected)
    print(json.dumps({"seconds": statistics.median(times[1:]), "error": float(error), "version": torch.__version__}))


if __name__ == "__main__":
    main(*sys.argv[1:])
