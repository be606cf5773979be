"""Draws the seconds that speed.py measured, given as JSON, into an SVG file. A run that did not end has a text."""

import json
import sys

import matplotlib.pyplot as plt

PROGRAMS = {
    "cp": "cp",
    "optimize": "onnx-graft",
    "onnxruntime": "ONNX Runtime",
    "onnxscript": "onnxscript",
    "onnxslim": "onnxslim",
}


def draw(seconds: dict[str, dict[str, float | str]], path: str) -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "speed", "font.size": 10}
    models = {title: times for title, times in seconds.items() if "onnxscript" in times}
    figure, panels = plt.subplots(1, len(models), figsize=(10, 2.4), sharey=True, layout="constrained")
    for panel, (title, times) in zip(panels, models.items(), strict=True):
        colours = ["#0b62c4" if program == "optimize" else "#a9b1ba" for program in PROGRAMS]
        results = [times[program] for program in PROGRAMS]
        lengths = [0 if isinstance(result, str) else result for result in results]
        bars = panel.barh(list(PROGRAMS.values()), lengths, color=colours)
        panel.bar_label(bars, [r if isinstance(r, str) else f"{r:.1f} s" for r in results], padding=3)
        panel.set(title=title, xticks=[], xlim=(0, 1.3 * max(lengths)))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.tick_params(left=False)
    panels[0].invert_yaxis()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    draw(json.loads(sys.argv[1]), sys.argv[2])
