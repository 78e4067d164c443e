"""The figures of `mathsnlp map`, as SVG, from its tables. Call them inside `figure_style()`."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.stats import gaussian_kde

from mathsnlp_bids.report.page import PALETTE, figure_bytes

THEME_COLOURS = (*PALETTE, "#6a3d9a", "#8c510a")
WORDS_A_THEME = 20
DENSITY_MASSES = (0.8, 0.5, 0.3)
_LETTER_WIDTH = 0.58  # on average, in font sizes


def variance(shares: np.ndarray) -> bytes:
    figure = Figure(figsize=(9, 2.6), layout="constrained")
    each, running = figure.subplots(1, 2)
    ranks = np.arange(1, len(shares) + 1)
    each.stairs(shares, np.arange(len(shares) + 1) + 0.5, fill=True)
    running.plot(ranks, np.cumsum(shares))
    running.axhline(0.9, color="grey", lw=1)
    running.set_ylim(0, 1.02)
    for axes, label in (each, "share of the variance"), (running, "running total"):
        axes.set(xlabel="component", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure_bytes(figure)


def densities(
    words: pd.DataFrame, themes: pd.DataFrame, shares: np.ndarray, planes: Sequence[tuple[int, int]]
) -> bytes:
    """Contours around the most frequent words of each theme, a panel a plane."""
    figure = Figure(figsize=(10, 4.3), layout="constrained")
    shown = words.groupby("theme").head(WORDS_A_THEME)
    for axes, pair in zip(figure.subplots(1, len(planes), squeeze=False)[0], planes, strict=True):
        for theme, part in shown.groupby("theme"):
            points, colour = _on_plane(part, pair), _colour(theme)
            axes.plot(*points.T, ".", color=colour, markersize=2)
            # Too few words, or words on a line, have no density in the plane.
            if len(points) > 3 and np.linalg.cond(np.cov(points.T)) < 1e8:
                _contours(axes, points, colour)
        _label_plane(axes, shares, pair)
    _legend(figure, themes)
    return figure_bytes(figure)


def plane(
    words: pd.DataFrame, themes: pd.DataFrame, shares: np.ndarray, pair: tuple[int, int]
) -> bytes:
    """The most frequent words of each theme on two components."""
    figure = Figure(figsize=(10, 8), layout="constrained")
    axes, shown = figure.subplots(), words.groupby("theme").head(WORDS_A_THEME)
    points = _on_plane(shown, pair)
    colours = [_colour(theme) for theme in shown["theme"]]
    axes.scatter(points[:, 0], points[:, 1], s=8, c=colours)
    axes.margins(0.07)
    _label_plane(axes, shares, pair)
    _legend(figure, themes)
    _write_words(axes, points, list(shown["word"]), colours, 7.5)
    return figure_bytes(figure)


def cells(
    words: pd.DataFrame, clusters: pd.DataFrame, themes: pd.DataFrame, corners: list[np.ndarray]
) -> bytes:
    """The t-SNE map, with a Voronoi cell a cluster."""
    side = max(8, 1.6 * np.sqrt(len(clusters)))
    figure = Figure(figsize=(side, side + 0.8), layout="constrained")
    axes, drawn = figure.subplots(), words.dropna(subset="x")
    fills = [(_colour(theme), 0.22) for theme in clusters["theme"]]
    axes.add_collection(PolyCollection(corners, facecolors=fills, edgecolors="white"))
    axes.plot(drawn["x"], drawn["y"], ".", color="#566170", markersize=2)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.set_axis_off()
    _legend(figure, themes)
    _write_words(axes, drawn[["x", "y"]].to_numpy(), list(drawn["word"]), ["black"] * len(drawn), 9)
    return figure_bytes(figure)


def dendrogram(leaves: pd.DataFrame, places: np.ndarray, heights: np.ndarray) -> bytes:
    figure = Figure(figsize=(10, 0.17 * len(leaves) + 0.8), layout="constrained")
    axes = figure.subplots()
    axes.add_collection(LineCollection(list(np.dstack([heights, places])), colors=PALETTE[0], lw=1))
    axes.set(xlim=(heights.max() * 1.02, 0), ylim=(len(leaves) - 0.5, -0.5))
    axes.set(xlabel="Ward's distance", yticks=[])
    axes.spines["left"].set_visible(False)
    for place, leaf in enumerate(leaves.itertuples()):
        label = f"\u00a0{_short(leaf.name, 70)} ({leaf.n_words})"
        axes.text(0, place, label, va="center", fontsize=8)
    return figure_bytes(figure)


def _on_plane(words: pd.DataFrame, pair: tuple[int, int]) -> np.ndarray:
    """Scores of the centred vectors at length 1, or rare words would crowd the middle."""
    scores = words[[f"pc{rank}" for rank in pair]]
    return scores.div(words["radius"], axis=0).fillna(0).to_numpy()


def _contours(axes: Axes, points: np.ndarray, colour: str) -> None:
    density = gaussian_kde(points.T)
    reach = 3 * np.sqrt(np.diag(density.covariance))
    ends = zip(points.min(axis=0) - reach, points.max(axis=0) + reach, strict=True)
    x, y = np.meshgrid(*(np.linspace(low, high, 50) for low, high in ends))
    heights = density([x.ravel(), y.ravel()])
    falling = np.sort(heights)[::-1]
    levels = falling[np.searchsorted(np.cumsum(falling) / falling.sum(), DENSITY_MASSES)]
    lines = axes.contour(x, y, heights.reshape(x.shape), np.unique(levels), colors=colour)
    lines.set_linewidth([0.4, 0.8, 1.3])


def _write_words(
    axes: Axes, points: np.ndarray, words: list[str], colours: list[str], size: float
) -> None:
    """Put each word on the side of its point where it covers least of the words before it."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)
    anchors = axes.transData.transform(points) * 72 / figure.dpi
    labels = [_short(word, 30) for word in words]
    halves = np.array([[len(label) * _LETTER_WIDTH * size / 2, size * 0.55] for label in labels])
    sides = np.array([(x, y) for y in (1, -1, 0, 2.6, -2.6) for x in (0, 1, -1) if x or y])
    centres = anchors.copy()
    for row, label in enumerate(labels):
        tried = anchors[row] + sides * (halves[row] + 1)
        depth = halves[row] + halves[:row] - np.abs(tried[:, None] - centres[:row])
        centres[row] = tried[depth.clip(min=0).prod(axis=2).sum(axis=1).argmin()]
        place = axes.transData.inverted().transform(centres[row] * figure.dpi / 72)
        axes.text(
            place[0], place[1], label, size=size, color=colours[row], ha="center", va="center"
        )


def _label_plane(axes: Axes, shares: np.ndarray, pair: tuple[int, int]) -> None:
    across, up = (f"PC{rank} ({shares[rank - 1]:.1%})" for rank in pair)
    axes.set(xlabel=across, ylabel=up)


def _legend(figure: Figure, themes: pd.DataFrame) -> None:
    keys = [Patch(color=_colour(theme)) for theme in themes["theme"]]
    names = [_short(name, 48) for name in themes["name"]]
    figure.legend(keys, names, loc="outside lower center", ncols=3, fontsize=8)


def _colour(theme: int) -> str:
    return THEME_COLOURS[theme - 1]


def _short(text: str, most: int) -> str:
    """At most `most` letters, and none of the control characters that SVG forbids."""
    text = re.sub("[\x00-\x1f\ufffe\uffff]", "\ufffd", text)
    return text if len(text) <= most else text[: most - 1] + "…"
