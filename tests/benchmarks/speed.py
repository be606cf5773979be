"""Times onnx-graft on full-size models beside cp and other optimizers, and prints the tables of docs/figures.md.

    ./dev speed [files] [graph] [scaling] [runtime]

It exits 1 if a figure is over its budget. The chart goes to docs/speed.svg.
"""

import collections
import importlib.metadata
import json
import os
import pathlib
import re
import shutil
import statistics
import subprocess
import sys
import time

from full_size import MODELS, exported
from measuring import Run, Worker, copy_command, measure, measure_writing, median_bounds
from peers import PEERS

HERE = pathlib.Path(__file__).parent
OURS = {"optimize": [], "--target ort-cuda": ["--target", "ort-cuda"], "--fp16 unchecked": ["--fp16", "unchecked"]}
PATIENCE = 360  # seconds for a peer: over ten times what we take
TOKENS = {"prefill": 256, "decode": 1}


class Benchmark:
    def __init__(self, build: pathlib.Path, work: pathlib.Path) -> None:
        self.build, self.work, self.out = build, work, work / "out"
        self.misses: list[str] = []
        self.seconds: dict[str, dict[str, float]] = {}
        self.unfinished: dict[str, dict[str, str]] = collections.defaultdict(dict)

    def expect(self, what: str, figure: float, budget: float) -> None:
        if figure > budget:
            self.misses.append(f"{what}: {figure:.3g}, over {budget:.3g}")

    def optimize(self, model: pathlib.Path, *flags: str) -> list[object]:
        return [self.build / "onnx-graft", "optimize", model, "-o", self.out / "model.onnx", *flags]

    def files(self) -> None:
        print(", ".join(f"{peer} {importlib.metadata.version(peer)}" for peer in PEERS))
        heading("Model", "Program", "Seconds", "Times cp", "Peak MB", "Nodes", "Fused attention")
        for name in MODELS:
            self.files_of(name)

    def files_of(self, name: str) -> None:
        model, title = exported(self.work, name), MODELS[name]
        commands = {"cp": copy_command(model.parent, self.out)}
        commands |= {label: self.optimize(model, *flags) for label, flags in OURS.items()}
        runs = {label: measure_writing(command, model.parent, self.out) for label, command in commands.items()}
        seconds = self.seconds[title] = {label: run.seconds for label, run in runs.items()}

        def report(label: str, run: Run, nodes: object, fused: object) -> None:
            row(
                title,
                label,
                f"{run.seconds:.1f}",
                f"{run.seconds / seconds['cp']:.2f}",
                f"{run.megabytes:,.0f}",
                nodes,
                fused,
            )

        row(title, "cp", f"{seconds['cp']:.1f}", "", "", "", "")
        for label in OURS:
            output = runs[label].output
            fused = sum(map(int, re.findall(r"^(?:attention|gqa): fired (\d+)", output, re.MULTILINE)))
            report(label, runs[label], re.findall(r"nodes: (.*)", output)[0].replace("->", "to"), fused)
            self.expect(f"{title}, {label}, times cp", seconds[label] / seconds["cp"], 2 if "--fp16" in label else 1.5)
            self.expect(f"{title}, {label}, MB", runs[label].megabytes, 200)
        for peer in PEERS if name != "one-file" else ():
            command = [sys.executable, HERE / "peers.py", peer, name, model, self.out / "model.onnx"]
            try:
                run = measure_writing(command, model.parent, self.out, repeats=1, most_seconds=PATIENCE)
            except TimeoutError:
                row(title, peer, f"Stopped after {PATIENCE}", "", "", "", "")
                self.unfinished[title][peer] = f"over {PATIENCE} s"
                continue
            except ChildProcessError as error:
                row(title, peer, f"Failed: {str(error)[:80]}", "", "", "", "")
                self.unfinished[title][peer] = "failed"
                continue
            nodes, fused = map(int, run.output.split()[-2:])
            report(peer, run, nodes, fused)
            seconds[peer] = run.seconds
            if fused > 0:
                self.expect(
                    f"{title}, seconds beside {peer}", seconds["optimize"], max(run.seconds / 10, seconds["cp"])
                )

    def time_graph(self, model: pathlib.Path, target: str = "ort-cpu") -> Run:
        run = measure([self.build / "time-graph", model, target])
        return Run(sum(map(float, run.output.split()[:3])), run.megabytes, run.output)

    def graph(self) -> None:
        heading("Graph work on the SDXL UNet", "Fastest of 21, s", "Median, s")
        for target in ("ort-cpu", "ort-cuda"):
            times = [self.time_graph(exported(self.work, "sdxl"), target).seconds for _ in range(21)]
            row(target, f"{min(times):.2f}", f"{statistics.median(times):.2f}")
            self.expect(f"graph work for {target}", statistics.median(times), 0.3)

    def scaling(self) -> None:
        """The sizes take turns, so that a slow minute slows them alike."""
        sizes = (10_000, 100_000, 1_000_000)
        heading(
            "Graph", "Seconds at 10,000 nodes", "Times, to 100,000", "Times, to 1,000,000", "Memory, the same two steps"
        )
        script = [sys.executable, HERE / "long_graphs.py"]
        warm_memory = Worker([sys.executable, HERE / "warm_memory.py"])
        for kind in measure(script).output.splitlines():
            paths = [self.work / f"long{size}.onnx" for size in sizes]
            for size, path in zip(sizes, paths, strict=True):
                measure([*script, kind, size, path])
            warm_memory.ask("anew")
            runs: list[list[Run]] = [[], [], []]
            for index in [0, 0, 0, 1, 0, 0, 0, 1, 2, 1, 0, 0, 0] * 3:
                runs[index].append(self.time_graph(paths[index]))
            seconds = [statistics.mean(run.seconds for run in some) for some in runs]
            times = [seconds[step + 1] / seconds[step] for step in (0, 1)]
            memory = [runs[step + 1][0].megabytes / runs[step][0].megabytes for step in (0, 1)]
            row(kind, f"{seconds[0]:.2f}", *(f"{t:.1f}" for t in times), " and ".join(f"{m:.1f}" for m in memory))
            self.expect(f"{kind}, for ten times the nodes", max(times + memory), 12)
        warm_memory.finish()

    def runtime(self) -> None:
        heading("Model", "Form", "Task", "Median", "Time against the export's", "Peak MB")
        self.runtime_of("sd15", [[]], {"step": 15})
        self.runtime_of("llama", [[], ["--assume", "right-padding"]], {"prefill": 15, "decode": 90})

    def runtime_of(self, name: str, forms: list[list[str]], rounds: dict[str, int]) -> None:
        """The sessions take turns, and each time is set against the export's in the same round."""
        models = {"As exported": exported(self.work, name)}
        for index, flags in enumerate(forms):
            path = models[" ".join(["optimize", *flags])] = self.out / f"{name}{index}.onnx"
            measure([self.build / "onnx-graft", "optimize", models["As exported"], "-o", path, *flags])
        os.sync()
        workers = {}
        for form, path in models.items():
            workers[form] = Worker([sys.executable, HERE / "in_runtime.py", path])
            workers[form].ask(next(iter(rounds)))  # the first run allocates
        times: dict[str, dict[str, list[float]]] = {form: {task: [] for task in rounds} for form in models}
        for task, count in rounds.items():
            for turn in range(count):
                for form in list(models)[:: -1 if turn % 2 else 1]:
                    time.sleep(0.1)  # the last session's threads spin for a while
                    times[form][task].append(workers[form].ask(task))
        for form, worker in workers.items():
            megabytes = f"{worker.finish():,.0f}"
            for task, seconds in times[form].items():
                ratios = [after / before for after, before in zip(seconds, times["As exported"][task], strict=True)]
                low, high = median_bounds(ratios)
                median = statistics.median(seconds)
                speed = f"{TOKENS[task] / median:.3g} tokens/s" if task in TOKENS else f"{median:.3g} s"
                ratio = f"{statistics.median(ratios):.2f} ({low:.2f} to {high:.2f})" if form != "As exported" else ""
                row(MODELS[name], form, task, speed, ratio, megabytes)
                self.expect(f"{name}, {form}, {task}, times slower at least", low, 1)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def main(build: str, work: str, *parts: str) -> int:
    benchmark = Benchmark(pathlib.Path(build), pathlib.Path(work))
    for part in parts or ("files", "graph", "scaling", "runtime"):
        benchmark.out.mkdir(parents=True, exist_ok=True)
        getattr(benchmark, part)()
        shutil.rmtree(benchmark.out)
    if benchmark.seconds:
        chart = [
            sys.executable,
            str(HERE / "chart.py"),
            json.dumps({title: times | benchmark.unfinished[title] for title, times in benchmark.seconds.items()}),
            str(HERE.parents[1] / "docs/speed.svg"),
        ]
        subprocess.run(chart, check=True)
    print("", *(benchmark.misses or ["Every figure is within its budget."]), sep="\n")
    return int(bool(benchmark.misses))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
