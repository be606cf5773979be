"""Times `optimize --quantize` on the full-size Llama, beside cp.

python tests/benchmarks/quantizing.py build/default/onnx-graft WORK_FOLDER

It exports the model there on first use, with the packages in requirements.txt.
"""

import pathlib
import shutil
import sys

from full_size import exported
from measuring import copy_command, measure_writing


def main(tool: str, work: str) -> None:
    model, out = exported(pathlib.Path(work), "llama"), pathlib.Path(work, "quantized")
    copy = measure_writing(copy_command(model.parent, out), model.parent, out, repeats=3)
    print(f"cp: {copy.seconds:.1f} s")
    for kind in ("int4", "int8"):
        command = [tool, "optimize", model, "-o", out / "model.onnx", "--assume=right-padding", "--quantize", kind]
        run = measure_writing(command, model.parent, out, repeats=3)
        size = run.output.splitlines()[-1]
        print(f"{kind}: {run.seconds:.1f} s, {run.seconds / copy.seconds:.1f} times cp, {run.megabytes:.0f} MB; {size}")
    shutil.rmtree(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
