"""Times `lora merge` of a rank-32 adapter into a full-size Stable Diffusion 1.5 UNet, beside `cp` of the model.

pip install -r tests/fixtures/requirements.txt
python tests/benchmarks/lora_merge.py build/default/onnx-graft WORK_FOLDER

The first run exports the UNet, with random weights, to WORK_FOLDER/exported. That takes 3.4 GB, and as much again for
the copies.
"""

import os
import pathlib
import shutil
import statistics
import subprocess
import sys
import time

RANK = 32
RUNS = 5
# What kohya's trainer changes by default: all layers of the transformer blocks.
LAYERS = ["to_q", "to_k", "to_v", "to_out.0", "net.0.proj", "net.2", "proj_in", "proj_out"]


def prepare(work: pathlib.Path) -> None:
    import diffusers
    import peft
    import torch

    torch.manual_seed(0)
    unet = diffusers.UNet2DConditionModel(cross_attention_dim=768).eval()
    if not (work / "exported").exists():
        (work / "exported").mkdir(parents=True)
        examples = (torch.randn(1, 4, 16, 16), torch.ones(1), torch.randn(1, 77, 768))
        torch.onnx.export(unet, examples, work / "exported/unet.onnx", opset_version=17, dynamo=False)
    config = peft.LoraConfig(r=RANK, lora_alpha=16, target_modules=LAYERS, init_lora_weights=False)
    peft.get_peft_model(unet, config).half().save_pretrained(work / "adapter")


def measure(command: list[str], out: pathlib.Path) -> tuple[float, float]:
    """Seconds, and peak resident megabytes. Each run starts with nothing waiting to go to the disk."""
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    os.sync()
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status != 0:
        raise RuntimeError(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(tool: str, work: pathlib.Path) -> int:
    if not (work / "adapter").exists():  # in a process of its own, whose memory the commands do not inherit
        subprocess.run([sys.executable, __file__, "--prepare", work], check=True)
    out = work / "out"
    copy = ["cp", "-r", "--reflink=never", f"{work}/exported", str(out)]
    merge = [tool, "lora", "merge", f"{work}/exported/unet.onnx", f"--adapter={work}/adapter", f"-o{out}/unet.onnx"]
    runs = [(measure(copy, out), measure(merge, out)) for _ in range(RUNS)]
    shutil.rmtree(out)
    copying, merging = ([run[which][0] for run in runs] for which in (0, 1))
    memory = max(run[1][1] for run in runs)
    ratio = statistics.median(merging) / statistics.median(copying)
    for name, times in (("cp", copying), ("lora merge", merging)):
        print(f"{name}: {statistics.median(times):.1f} s ({min(times):.1f} to {max(times):.1f})")
    print(f"{ratio:.2f} times cp, in {memory:.0f} MB")
    return int(ratio > 2 or memory >= 200)


if __name__ == "__main__":
    if sys.argv[1] == "--prepare":
        prepare(pathlib.Path(sys.argv[2]))
    else:
        sys.exit(main(sys.argv[1], pathlib.Path(sys.argv[2])))
