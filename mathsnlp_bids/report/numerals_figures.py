"""The five figures of Gastaldi's section 6."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.cluster import hierarchy

from mathsnlp_bids.report.page import PALETTE

_HIGHLIGHT = PALETTE[1]


def matrix_figure(association: np.ndarray, names: Sequence[str], digits: set[str]) -> Figure:
    side = 2 + 0.125 * len(names)
    figure = Figure((side + 0.8, side), layout="constrained")
    axes = figure.subplots()
    _heat_map(axes, association, names, names, digits)
    axes.set(xlabel="next character", ylabel="character")
    return figure


def tree_figure(tree: np.ndarray, names: Sequence[str], classes: Sequence[str]) -> Figure:
    figure = Figure((9.5, 3.2), layout="constrained")
    axes = figure.subplots()
    colours = dict(zip(sorted(set(classes)), (_HIGHLIGHT, PALETTE[0], *PALETTE[2:]), strict=False))
    below = [{classes[i] for i in node.pre_order()} for node in hierarchy.to_tree(tree, True)[1]]
    drawn = hierarchy.dendrogram(
        tree,
        ax=axes,
        labels=list(names),
        leaf_rotation=0,
        leaf_font_size=9,
        link_color_func=lambda k: colours[min(below[k])] if len(below[k]) == 1 else "#999999",
    )
    for label, leaf in zip(axes.get_xticklabels(), drawn["leaves"], strict=True):
        label.set_color(colours[classes[leaf]])
    for name, colour in colours.items():
        axes.plot([], [], color=colour, label=name)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    axes.set_ylabel("Ward distance")
    return figure


def class_figure(pairs: pd.DataFrame, digit_class: str) -> Figure:
    matrix = pairs.pivot(index="first", columns="next", values="npmi")
    figure = Figure((4.8, 3.8), layout="constrained")
    axes = figure.subplots()
    _heat_map(axes, matrix.to_numpy(), list(matrix.index), list(matrix.columns), {digit_class})
    for (row, column), value in np.ndenumerate(matrix.to_numpy()):
        colour = "white" if abs(value) > 0.55 else "black"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
    axes.set(xlabel="next class", ylabel="class")
    return figure


def terms_figure(
    vectors: np.ndarray, rows: Sequence[str], characters: Sequence[str], digits: set[str]
) -> Figure:
    """`vectors` has a column for each character on the left, then for each on the right."""
    figure = Figure((11, 2 + 0.125 * len(rows)), layout="constrained")
    panels = figure.subplot_mosaic(
        [[".", "columns"], ["rows", "map"]], width_ratios=(1, 12), height_ratios=(1, 12)
    )
    leaves = {}
    for name, data, side in (("rows", vectors, "left"), ("columns", vectors.T, "top")):
        leaves[name] = hierarchy.dendrogram(
            hierarchy.linkage(data, "ward"),
            ax=panels[name],
            orientation=side,
            no_labels=True,
            link_color_func=lambda _: "#777777",
        )["leaves"]
        panels[name].set_axis_off()
    panels["rows"].invert_yaxis()
    columns = [f"{c}\n{side}" for side in "LR" for c in characters]
    _heat_map(
        panels["map"],
        vectors[np.ix_(leaves["rows"], leaves["columns"])],
        [rows[i] for i in leaves["rows"]],
        [columns[i] for i in leaves["columns"]],
        digits | {f"{c}\n{side}" for side in "LR" for c in digits},
    )
    panels["map"].tick_params(axis="x", labelsize=7)
    panels["map"].set_xlabel("neighbour, on the left (L) or on the right (R)")
    return figure


def benford_figure(digits: pd.DataFrame, numerals: pd.DataFrame, long_numeral: int) -> Figure:
    figure = Figure((10, 3.4), layout="constrained")
    first, second = figure.subplots(1, 2, width_ratios=(2, 3))
    long = f"numerals of {long_numeral} digits or more"
    leading = digits[digits["benford"].notna()]
    x = np.arange(len(leading))
    first.bar(x - 0.2, leading["share_long"], 0.4, label=long)
    first.bar(x + 0.2, leading["share_all"], 0.4, color="#bbbbbb", label="all numerals")
    first.plot(x, leading["benford"], "o-", color="black", markersize=3, label="Benford's law")
    first.set_xticks(x, leading["digit"])
    first.set(title="(a)", xlabel="first digit", ylabel="share")
    x = np.arange(len(numerals))
    second.plot(x, numerals["share_long"], ".", label=long)
    second.plot(x, numerals["composed"], color=_HIGHLIGHT, label="composed from the shares in (a)")
    second.plot(x, numerals["benford"], color="black", label="Benford's law")
    second.set_xticks(x[:: len(digits)], numerals["numeral"].iloc[:: len(digits)])
    second.set(title="(b)", xlabel="first two digits", ylabel="share")
    first.legend()
    second.legend()
    return figure


def _heat_map(
    axes: Axes, values: np.ndarray, rows: Sequence[str], columns: Sequence[str], marked: set[str]
) -> None:
    image = axes.imshow(values, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="none")
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0, labelsize=8)
    for label in (*axes.get_xticklabels(), *axes.get_yticklabels()):
        if label.get_text() in marked:
            label.set(color=_HIGHLIGHT, fontweight="bold")
    axes.figure.colorbar(image, ax=axes, label="normalised PMI", shrink=0.6)
