"""Draws a plot as SVG. It uses no pyplot, so the caller's figures and backend stay as they are."""

import base64
import io
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from widedeep.evaluation.report.plots import GREY, Plot

_STYLE: dict[str, Any] = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecf0",
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "svg.hashsalt": "widedeep",
}
_LINES: dict[str, dict[str, Any]] = {
    "line": {},
    "steps": {"drawstyle": "steps-pre"},
    "marked": {"marker": "o", "ms": 4},
    "dotted": {"marker": "."},
    "scatter": {"marker": ".", "ms": 4, "ls": "none", "alpha": 0.35},
    "guide": {"lw": 1, "ls": "--"},
}


def chart_uri(plot: Plot) -> str:
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(4.8, 3.4), layout="constrained")
        _draw(plot, figure.add_subplot(xlabel=plot.x_label, ylabel=plot.y_label))
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _draw(plot: Plot, axes: Axes) -> None:
    if plot.log_x:
        axes.set_xscale("log")
    for style, x, y, name, colour in plot.series:
        if style == "bars":
            axes.stairs(y, x, fill=True, alpha=0.55, color=colour, label=name)
        else:
            axes.plot(x, y, color=colour, label=name, **_LINES[style])
    if plot.level is not None:
        axes.axhline(plot.level, color=GREY, **_LINES["guide"])
    if plot.mark:
        axes.axvline(plot.mark[1], color="black", lw=1, ls=":", label=plot.mark[0])
    if plot.x_names:
        axes.set_xticks(range(len(plot.x_names)), plot.x_names)
        axes.set_xlim(-0.4, len(plot.x_names) - 0.6)
    if plot.lowest_y is not None:
        axes.set_ylim(bottom=plot.lowest_y)
    if len(axes.get_legend_handles_labels()[1]) > 1:
        axes.legend()
