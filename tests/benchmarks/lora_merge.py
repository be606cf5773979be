"""Times `lora merge` of a rank-32 adapter into a full-size Stable Diffusion 1.5 UNet, beside `cp` of the model.

pip install -r tests/benchmarks/requirements.txt
python tests/benchmarks/lora_merge.py build/default/onnx-graft WORK_FOLDER

The first run exports the UNet, with random weights, into WORK_FOLDER. That takes 3.4 GB, and as much again for a copy.
"""

import pathlib
import shutil
import subprocess
import sys

from full_size import exported, sd15_unet
from measuring import copy_command, measure_writing

RANK = 32
# What kohya's trainer changes by default: all layers of the transformer blocks.
LAYERS = ["to_q", "to_k", "to_v", "to_out.0", "net.0.proj", "net.2", "proj_in", "proj_out"]


def write_adapter(folder: str) -> None:
    import peft

    config = peft.LoraConfig(r=RANK, lora_alpha=16, target_modules=LAYERS, init_lora_weights=False)
    peft.get_peft_model(sd15_unet(), config).half().save_pretrained(folder)


def main(tool: str, work: pathlib.Path) -> int:
    model, adapter, out = exported(work, "sd15"), work / "adapter", work / "out"
    if not adapter.exists():  # in a process of its own, whose memory the commands do not inherit
        subprocess.run([sys.executable, __file__, "--adapter", adapter], check=True)
    commands = (
        copy_command(model.parent, out),
        [tool, "lora", "merge", model, "--adapter", adapter, "-o", out / "m.onnx"],
    )
    copying, merging = (measure_writing(command, model.parent, out) for command in commands)
    shutil.rmtree(out)
    ratio = merging.seconds / copying.seconds
    print(f"cp {copying.seconds:.1f} s, merge {merging.seconds:.1f} s: {ratio:.2f} times, {merging.megabytes:.0f} MB")
    return int(ratio > 2 or merging.megabytes >= 200)


if __name__ == "__main__":
    if sys.argv[1] == "--adapter":
        write_adapter(sys.argv[2])
    else:
        sys.exit(main(sys.argv[1], pathlib.Path(sys.argv[2])))
