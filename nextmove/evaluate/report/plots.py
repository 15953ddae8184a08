"""The page's two plots, as SVG. No text from the logs enters them, so none can be taken for markup or mathematics."""

import re
from collections.abc import Mapping, Sequence
from io import StringIO
from typing import NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from nextmove.evaluate.metrics import reliability, risk_at

_OURS, _GREY, _INK = "#2457c5", "#8a93a1", "#1b2330"
_BASELINES = {"tfidf": ("TF-IDF", "#c77d14"), "counts": ("Counts", "#2d8f83")}
_BAR, _GRID, _PAPER = "#ccd8f0", "#e9ecf1", "#ffffff"
# In the page each takes its value from the theme.
_THEMED = {_OURS: "blue", _INK: "ink", _BAR: "blue-bar", _GRID: "track", _PAPER: "paper"}
_FEW = 10  # a bin with fewer decisions is mostly noise, so the line does not go through it
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nextmove",  # so that the same results give the same page
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": _GRID,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), _INK),
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 7,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


class RiskPlot(NamedTuple):
    """The slider's marker lies at the origin. The sizes of the axes, in the SVG's units, let a script move it."""

    svg: str
    width: float
    height: float
    most_risk: float


@style.context(["default", _STYLE])
def reliability_plot(confidence: ArrayLike, correct: ArrayLike) -> str:
    figure, axes = _canvas("Top probability", "Agreement with the agent")
    means, agreement, sizes = reliability(confidence, correct)
    full, centres = sizes >= _FEW, np.ceil(means * 10) / 10 - 0.05
    axes.plot(means[full], agreement[full], "o-", color=_OURS, markersize=4, clip_on=False, zorder=3, label="nextmove")
    if not full.all():
        label = f"Under {_FEW} decisions"
        axes.scatter(means[~full], agreement[~full], 16, _PAPER, edgecolors=_OURS, clip_on=False, label=label)
    axes.plot([0, 1], [0, 1], ":", color=_GREY, label="Perfect calibration")
    axes.bar(centres, sizes / sizes.sum(), width=0.09, color=_BAR, label="Share of the decisions")
    axes.set_ylim(0, 1)
    return _svg(figure)


@style.context(["default", _STYLE])
def risk_plot(
    confidence: ArrayLike, correct: ArrayLike, guesses: Mapping[str, Sequence[tuple[float, bool]]]
) -> RiskPlot:
    figure, axes = _canvas("Coverage: the share of decisions taken", "Risk: the share of those that differ")
    coverage = np.linspace(0, 1, 401)[1:]
    risk = risk_at(coverage, confidence, correct)
    axes.plot(coverage, risk, color=_OURS, linewidth=2, zorder=3, label="nextmove")
    for key, (name, colour) in _BASELINES.items():
        if key in guesses:
            axes.plot(coverage, risk_at(coverage, *np.array(guesses[key]).T), color=colour, linewidth=1, label=name)
    axes.axhline(risk[-1], linestyle=":", color=_GREY, label="Escalating at random")
    most_risk = float(np.clip(1.05 * axes.dataLim.ymax, 0.05, 1))
    axes.set_ylim(0, most_risk)
    axes.plot(0, 0, "o", color=_INK, markeredgecolor=_PAPER, markersize=9, clip_on=False, zorder=4, gid="marker")
    return RiskPlot(_svg(figure), float(axes.bbox.width), float(axes.bbox.height), most_risk)


def _canvas(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.8, 3.6), dpi=72)  # at which a pixel is one of the SVG's units
    axes = figure.add_axes((0.145, 0.135, 0.81, 0.735), xlabel=across, ylabel=up, xlim=(0, 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure, axes


def _svg(figure: Figure) -> str:
    figure.legend(loc="upper center", ncols=2)
    text = StringIO()
    figure.savefig(text, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    themed = re.sub("|".join(_THEMED), lambda colour: f"var(--{_THEMED[colour[0]]})", text.getvalue())
    return "<svg" + themed.partition("<svg")[2]
