"""Times each model beside its default result with `onnx-graft bench`, on one thread, and prints a row for each step.

python tests/benchmarks/faster.py build/default/onnx-graft WORK_FOLDER MODEL... [--bench=FLAG]... [--optimize=FLAG]...

A MODEL is a file, such as those that trained_models.py, simplifiers.py and full_size.py export. The runtime is that of
python3, or the one that `--bench=--ort-library=PATH` names.
"""

import argparse
import json
import pathlib
import subprocess


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tool")
    parser.add_argument("work", type=pathlib.Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--bench", action="append", default=[], help="a further word for `bench`")
    parser.add_argument("--optimize", action="append", default=[], help="a further word for `optimize`")
    options = parser.parse_args()
    result = options.work / "result.onnx"
    for model in options.models:
        rewrite = [options.tool, "optimize", model, "-o", result, "--overwrite", *options.optimize]
        subprocess.run(rewrite, check=True, stdout=subprocess.DEVNULL)
        bench = [options.tool, "bench", model, result, "--threads=1", "--json", *options.bench]
        figures = json.loads(subprocess.run(bench, check=True, stdout=subprocess.PIPE).stdout)
        memory = " and ".join(f"{own['peak_bytes_loaded'] / 1e6:,.0f}" for own in figures["models"])
        for step in figures["steps"]:
            ratio = "{median:.2f} ({lower_quartile:.2f} to {upper_quartile:.2f})".format(**step["ratio"])
            cells = [
                model,
                figures["version"],
                step["name"],
                step["inputs"],
                f"{step['seconds'][0]['median'] * 1e3:,.1f} ms",
            ]
            print("|", " | ".join([*cells, ratio, f"{memory} MB"]), "|", flush=True)


if __name__ == "__main__":
    main()
