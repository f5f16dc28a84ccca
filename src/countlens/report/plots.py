"""The papers' plots. They use no pyplot, so they touch no global state and need no screen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL import Image

_BLUE, _ORANGE = "#0072b2", "#d55e00"
_TALLIES = ("ambiguous", "contested")


def _axes(x_label: str, y_label: str, title: str) -> Axes:
    axes = Figure((5.6, 4.2), dpi=110, layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.set_title(title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _rendered(axes: Axes) -> Image.Image:
    assert isinstance(axes.figure, Figure)
    canvas = FigureCanvasAgg(axes.figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def regression(true: ArrayLike, predicted: ArrayLike) -> tuple[float, float, float] | None:
    """Slope, intercept and R squared of predicted on true counts; None if either never varies."""
    x, y = np.asarray(true, float), np.asarray(predicted, float)
    if not (np.ptp(x) and np.ptp(y)):
        return None
    slope, intercept = np.polyfit(x, y, 1)
    return float(slope), float(intercept), float(np.corrcoef(x, y)[0, 1] ** 2)


def scatter(true: Sequence[float], predicted: Sequence[float], title: str) -> Image.Image:
    axes = _axes("true count", "predicted count", title)
    ends = np.array([0, max(1, *true, *predicted)])
    axes.plot(ends, ends, "--", color="grey", label="y = x")
    axes.scatter(true, predicted, 14, _BLUE, alpha=0.5, linewidths=0)
    if fit := regression(true, predicted):
        slope, intercept, r_squared = fit
        label = f"y = {slope:.2f} x {intercept:+.1f}, R² = {r_squared:.3f}"
        axes.plot(ends, slope * ends + intercept, color=_ORANGE, label=label)
    axes.legend(frameon=False)
    return _rendered(axes)


def training_curves(histories: dict[str, list[dict[str, Any]]]) -> list[Image.Image]:
    """Loss terms, validation error and, for W2-Net, the ambiguity rate, of one or two models."""
    loss = _axes("step", "mean since the last point", "Training loss")
    error = _axes("step", "MAE", "Validation error")
    ambiguity = _axes("step", "share of matches nearer another subclass", "Ambiguity rate")
    for number, (model, history) in enumerate(histories.items()):
        steps, style = [row["step"] for row in history], ("o-", "s--")[number % 2]
        name = model.replace("$", r"\$")
        for term in dict.fromkeys(t for row in history for t in row["terms"] if t not in _TALLIES):
            values = [row["terms"].get(term, np.nan) for row in history]
            loss.plot(
                steps,
                values,
                style,
                label=f"{term} ({name})" if histories.keys() - {model} else term,
            )
        error.plot(steps, [row["validation"]["mae"] for row in history], style, label=f" {name}")
        rates = {
            row["step"]: row["terms"]["ambiguous"] / row["terms"]["contested"]
            for row in history
            if row["terms"].get("contested")
        }
        if rates:
            ambiguity.plot(list(rates), list(rates.values()), style, label=f" {name}")
    drawn = [axes for axes in (loss, error, ambiguity) if axes.lines]
    for axes in drawn:
        axes.set_ylim(bottom=0)
        axes.legend(frameon=False)
    return [_rendered(axes) for axes in drawn]
