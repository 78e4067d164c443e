"""A participant's design, its correlations and the head's motion."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mathsnlp_bids.report.page import PALETTE, data_uri, figure_bytes, figure_style

HIGH_DISPLACEMENT_MM = 0.5
_MOST_NAMED = 60
_LONGEST_NAME = 40


def shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def inches_for(names: Sequence[str]) -> float:
    """Room for labels. Figures are laid out by rule, which takes half the time of measuring."""
    return 0.25 + 0.068 * max((len(shortened(name)) for name in names), default=0)


def design_figure(design: pd.DataFrame, names: list[str], correlations: np.ndarray) -> str:
    """The design, a row a column, beside the correlations of the regressors of interest."""
    values = design.to_numpy(float).T
    values = values / np.maximum(np.abs(values).max(axis=1, keepdims=True), 1e-300)
    count, scans, others = len(names), len(design), design.shape[1] - len(names)
    labels = [f"{shortened(name)}  {i + 1}" for i, name in enumerate(names)]
    left, top = inches_for([*labels, "nuisance columns  "]) + 0.1, 0.3
    main = max(1.3, 0.17 * min(count, _MOST_NAMED))
    side = min(main, 3.0)
    width, height = 10.5, top + main + 1.35
    with figure_style():
        figure = Figure((width, height))

        def axes(x: float, y: float, w: float, h: float) -> Axes:
            return figure.add_axes((x / width, 1 - (y + h) / height, w / width, h / height))

        wide = width - left - side - 0.95
        interest, nuisance = axes(left, top, wide, main), axes(left, top + main + 0.08, wide, 0.8)
        pairs = axes(left + wide + 0.2, top, side, main)
        style: Any = {
            "aspect": "auto",
            "cmap": "RdBu_r",
            "vmin": -1,
            "vmax": 1,
            "interpolation": "nearest",
        }
        interest.imshow(values[:count], **style)
        nuisance.imshow(values[count:], **style)
        image = pairs.imshow(correlations, extent=(0.5, count + 0.5, count + 0.5, 0.5), **style)
        named = range(0, count, 1 + (count - 1) // _MOST_NAMED)
        # Plain texts, as ticks take several times as long to draw.
        beside: Any = {"ha": "right", "va": "center", "fontsize": 8}
        for row in named:
            interest.text(-0.01 * scans, row, labels[row], **beside)
        nuisance.text(-0.01 * scans, others / 2, f"{others} nuisance columns", **beside)
        for number in range(1, count + 1, 1 + count // 9):
            pairs.text(number, 0.5 + count * (1 + 0.05 / main), str(number), ha="center", va="top")
        for panel, title in ((interest, "Design matrix"), (pairs, "Correlations")):
            panel.set_title(title, y=1)
            panel.set_axis_off()
        nuisance.set(xlabel="scan, runs in order", yticks=[])
        figure.colorbar(image, axes(width - 0.65, top, 0.1, main), ticks=[-1, 0, 1])
        return data_uri(figure_bytes(figure, "png", dpi=100), "png")


def motion_figure(
    displacements: Sequence[Sequence[float]], left_out: Sequence[Sequence[int]]
) -> str:
    """Framewise displacement, runs in order, with a mark at each scan that was left out."""
    with figure_style():
        figure = Figure((10.5, 1.8))
        axes = figure.add_axes((0.06, 0.25, 0.92, 0.7))
        start = 0
        for index, (values, scans) in enumerate(zip(displacements, left_out, strict=True)):
            axes.plot(start + np.arange(len(values)), values, lw=0.8, color=PALETTE[index % 2 * 5])
            axes.plot(
                start + np.array(scans), np.zeros(len(scans)), "x", color=PALETTE[1], clip_on=False
            )
            start += len(values)
        axes.axhline(HIGH_DISPLACEMENT_MM, color=PALETTE[6], lw=0.6, ls="--")
        axes.set(xlabel="scan, runs in order", ylabel="mm", xlim=(0, start), ylim=(0, None))
        return data_uri(figure_bytes(figure, "png", dpi=100), "png")
