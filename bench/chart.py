"""The charts. Each path's suffix chooses its format."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.comparison import Comparison, by_threads, mean_speed
from bench.runtimes import KILN, ONNX_RUNTIME, OPENVINO

COLOURS = {KILN: "#d9480f", OPENVINO: "#adb5bd"}
INK = "#343a40"
BAR_HEIGHT = 0.38
STYLE = {
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "ytick.labelcolor": INK,
    "svg.hashsalt": "kiln",  # The same figures then give the same file.
}


def draw_chart(comparisons: Sequence[Comparison], paths: Sequence[Path]) -> None:
    """Each runtime's speed relative to ONNX Runtime, with a panel for each number of threads."""
    groups = by_threads(comparisons)
    rows = max(map(len, groups.values())) + 1
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(1.5 + 3.6 * len(groups), 1.1 + 0.36 * rows), layout="constrained")
        (panels,) = figure.subplots(1, len(groups), sharex=True, squeeze=False)
        for panel, (threads, group) in zip(panels, groups.items(), strict=True):
            _draw_panel(panel, threads, group)
        for panel in panels[1:]:
            panel.tick_params(labelleft=False)
        figure.suptitle(f"Speed relative to {ONNX_RUNTIME} in f32 (longer is faster)", weight="bold")
        figure.legend(
            *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
        )
        _save(figure, paths)


def draw_budget_chart(
    curves: Mapping[str, Sequence[tuple[float, float, float]]], paths: Sequence[Path]
) -> None:
    """A point is a budget in MiB, and the time over that with no measures, with an IO worker and without."""
    columns = min(len(curves), 3)
    rows = -(-len(curves) // columns)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(0.8 + 3 * columns, 0.8 + 2.2 * rows), layout="constrained")
        panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
        for spare in panels[len(curves) :]:
            spare.remove()
        for panel, (name, points) in zip(panels, curves.items(), strict=False):
            budgets, with_io, without_io = zip(*points, strict=True)
            panel.plot(budgets, with_io, "o-", color=COLOURS[KILN], label="one IO worker")
            panel.plot(budgets, without_io, "o-", color=COLOURS[OPENVINO], label="no IO worker")
            panel.axhline(1, color=INK, linewidth=0.9, linestyle=(0, (4, 2)), label="no budget or slices")
            panel.set_xscale("log")
            panel.set_xticks(budgets, [f"{budget:.0f}" for budget in budgets])
            panel.minorticks_off()
            panel.set_xlabel("budget in MiB")
            panel.set_title(name, loc="left", fontsize=10)
            panel.spines[["top", "right"]].set_visible(False)
        figure.suptitle("Time under a memory budget (lower is faster)", weight="bold")
        figure.legend(
            *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
        )
        _save(figure, paths)


def draw_error_chart(
    points: Mapping[str, Mapping[str, Mapping[str, tuple[float, float]]]], paths: Sequence[Path]
) -> None:
    """By level of CPU, model and contender: its error, and its speed against the faster peer in f32."""
    least_error = 1e-5
    models = list(dict.fromkeys(model for of_level in points.values() for model in of_level))
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(0.6 + 1.9 * len(models), 0.9 + 2 * len(points)), layout="constrained")
        rows = figure.subplots(len(points), len(models), sharex=True, sharey="row", squeeze=False)
        for panels, (level, of_level) in zip(rows, points.items(), strict=True):
            panels[0].set_ylabel(f"speed on {level}")
            for panel, model in zip(panels, models, strict=True):
                placed = {
                    label: (max(error, least_error), speed)
                    for label, (error, speed) in of_level.get(model, {}).items()
                }
                ours = sorted(placed.pop(label) for label in list(placed) if label.startswith(KILN))
                panel.plot(*zip(*ours, strict=True), "o-", color=COLOURS[KILN], label=KILN, zorder=3)
                for (label, point), marker in zip(placed.items(), "s^D", strict=False):
                    panel.plot(*point, marker, color=INK, markerfacecolor="none", label=label)
                panel.axhline(1, color=COLOURS[OPENVINO], linewidth=0.9, linestyle=(0, (4, 2)), zorder=1)
                panel.set_xscale("log")
                panel.set_xticks([1e-5, 1e-3, 1e-1])
                panel.minorticks_off()
                panel.spines[["top", "right"]].set_visible(False)
            panels[0].set_ylim(bottom=0)
        for top, bottom, model in zip(rows[0], rows[-1], models, strict=True):
            top.set_title(model, loc="left", fontsize=10)
            bottom.set_xlabel("error")
        figure.suptitle("Speed relative to the faster peer in f32, against error", weight="bold")
        figure.legend(
            *rows[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
        )
        _save(figure, paths)


def _save(figure: Figure, paths: Sequence[Path]) -> None:
    for path in paths:
        figure.savefig(path, dpi=144, metadata={"Date": None, "Creator": None})


def _draw_panel(panel: Axes, title: str, comparisons: Sequence[Comparison]) -> None:
    rows = {each.workload: [each.speed(runtime, ONNX_RUNTIME) for runtime in COLOURS] for each in comparisons}
    means = [mean for runtime in COLOURS if (mean := mean_speed(comparisons, runtime, ONNX_RUNTIME))]
    if means:
        rows["geometric mean\n(without mlp)"] = means

    for column, (runtime, colour) in enumerate(COLOURS.items()):
        positions = [row + (column - 0.5) * BAR_HEIGHT for row in range(len(rows))]
        speeds = [row[column] for row in rows.values()]
        bars = panel.barh(positions, speeds, BAR_HEIGHT, color=colour, label=runtime, zorder=2)
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.3}
        panel.bar_label(bars, fmt="%.2f", padding=3, fontsize=7.5, bbox=backing, zorder=4)
    panel.axvline(1, color=INK, linewidth=0.9, linestyle=(0, (4, 2)), label=ONNX_RUNTIME, zorder=3)
    if means:
        panel.axhspan(len(rows) - 1.5, len(rows) - 0.5, color="#f1f3f5", zorder=1)

    panel.set_title(title, loc="left", fontsize=10)
    panel.set_yticks(range(len(rows)), list(rows))
    panel.set_ylim(len(rows) - 0.5, -0.6)
    panel.set_xticks([])
    panel.margins(x=0.1)
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
