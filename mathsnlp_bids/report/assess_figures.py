"""The figures of `mathsnlp assess`. Call them inside `figure_style()`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter
from scipy import stats

from mathsnlp_bids.report.page import PALETTE, figure_bytes

_MOST_VECTOR_POINTS = 3000
_LONGEST_LABEL = 40
_TRUTH_COLOURS = {"true": PALETTE[0], "false": PALETTE[1], "meaningless": PALETTE[2]}


def by_factors(measures: pd.DataFrame, factors: pd.DataFrame) -> Figure:
    """A panel a measure: boxes and stimuli along the first factor, coloured by the second."""
    across = factors.iloc[:, 0]
    within = factors.iloc[:, 1] if factors.shape[1] > 1 else None
    shades = [None] if within is None else list(within.cat.categories)
    levels, step = list(across.cat.categories), 0.8 / len(shades)
    figure, panels = _grid(measures.shape[1], 1, max(9, 0.3 * len(levels)), 2.8, 0.9, sharex=True)
    jitter = np.random.default_rng(0)
    for axes, (name, values) in zip(panels.flat, measures.items(), strict=True):
        for level, part in values.dropna().groupby(across, observed=True):
            cells = [(None, part)] if within is None else list(part.groupby(within, observed=True))
            for rank, (shade, cell) in enumerate(cells):
                place = levels.index(level) + (rank - (len(cells) - 1) / 2) * step
                colour = _colour(shade, shades.index(shade))
                _box(axes, cell, place, 0.8 * step, colour)
                offsets = jitter.uniform(-0.25, 0.25, len(cell)) * step
                _points(axes, place + offsets, cell, colour, len(values))
        axes.set(ylabel=_short(name), xlim=(-0.5, len(levels) - 0.5))
    names = [_short(level) for level in levels]
    slant = {"rotation": 25, "ha": "right"} if len(names) * max(map(len, names)) > 90 else {}
    panels[-1, 0].set_xticks(range(len(names)), names, **slant)
    panels[-1, 0].set_xlabel(_short(across.name))
    if within is not None:
        keys = [Patch(color=_colour(shade, rank)) for rank, shade in enumerate(shades)]
        labels = [_short(shade) for shade in shades]
        figure.legend(keys, labels, title=_short(within.name), loc="outside right upper")
    return figure


def distribution(scales: Sequence[pd.Series]) -> Figure:
    """A histogram and a normal quantile plot of the score on each scale."""
    figure, panels = _grid(len(scales), 2, 4.5, 2.4)
    for (left, right), values in zip(panels, scales, strict=True):
        left.hist(values, bins=int(np.clip(np.sqrt(len(values)) * 1.5, 5, 60)), color=PALETTE[0])
        left.set(xlabel=_short(values.name), ylabel="stimuli")
        left.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        (expected, found), (slope, intercept, _) = stats.probplot(values)
        _points(right, expected, found, PALETTE[0], len(values))
        right.plot(expected[[0, -1]], intercept + slope * expected[[0, -1]], color="grey", lw=1)
        right.set(xlabel="normal quantile", ylabel=_short(values.name))
    return figure


def comparison(measures: Mapping[str, pd.DataFrame]) -> Figure:
    """Each model against the first, a point a stimulus."""
    titles = {
        "tokens_per_word": "tokens a word",
        "surprisal_mean": "perplexity a token",
        "surprisal_per_word": "perplexity a word",
        "surprisal_max": "largest surprisal (nats)",
    }
    shared = {name: models for name, models in measures.items() if models.shape[1] > 1}
    n_rows = max(models.shape[1] for models in shared.values()) - 1
    figure, panels = _grid(n_rows, len(shared), 2.6, 2.7)
    for column, (name, models) in zip(panels.T, shared.items(), strict=True):
        is_log = titles[name].startswith("perplexity")
        models = models / np.log(10) if is_log else models
        for axes in column[models.shape[1] - 1 :]:
            axes.set_visible(False)
        for axes, other in zip(column, models.columns[1:], strict=False):
            _points(axes, models.iloc[:, 0], models[other], PALETTE[0], len(models))
            ends = [models.min().min(), models.max().max()]
            axes.plot(ends, ends, color="grey", lw=1)
            axes.set(title=titles[name], xlabel=_short(models.columns[0]), ylabel=_short(other))
            for axis in (axes.xaxis, axes.yaxis) if is_log else ():
                # Logarithmic axes write their ticks as formulas, which these figures turn off.
                axis.set_major_locator(MaxNLocator(4, integer=True))
                axis.set_major_formatter(FuncFormatter(_power_of_ten))
    return figure


def example(words: pd.DataFrame) -> Figure:
    """One sentence's surprisal word by word, a panel a model."""
    models = list(words.groupby("model", sort=False))
    figure, panels = _grid(len(models), 1, 9, 1.6, 0.6, sharex=True, sharey=True)
    for axes, (model, part) in zip(panels.flat, models, strict=True):
        bars = axes.bar(range(len(part)), part["surprisal"], color=PALETTE[0])
        axes.bar_label(bars, [f"{count:g}" for count in part["n_tokens"]])
        axes.set_xticks(range(len(part)), map(_short, part["word"]), rotation=25, ha="right")
        axes.set_title(f"{_short(model)} (above each bar: the word's tokens)", loc="left", size=9)
        axes.set(ylabel="surprisal (nats)", ymargin=0.2)
    return figure


def separation(areas: pd.DataFrame) -> Figure:
    """Each AUC with its interval, a panel a comparison."""
    comparisons = list(areas.groupby(["higher", "lower"], sort=False))
    heights = [len(rows) + 2 for _, rows in comparisons]
    figure = Figure(figsize=(8, 0.22 * sum(heights) + 0.7), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
    for axes, ((higher, lower), rows) in zip(panels.flat, comparisons, strict=True):
        places = np.arange(len(rows))
        axes.axvline(0.5, color="grey", lw=1)
        axes.hlines(places, rows["ci_low"], rows["ci_high"], color=PALETTE[0])
        axes.plot(rows["auc"], places, "o", color=PALETTE[0], markersize=4, clip_on=False)
        names = rows["stimuli"].where(rows["stimuli"] != "all", "all: " + rows["score"])
        axes.set_yticks(places, [_short(name) for name in names])
        axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
        axes.set_title(f"{_short(higher)} above {_short(lower)}", loc="left")
    panels[-1, 0].set_xlabel("AUC")
    return figure


def answers(shares: pd.DataFrame, correlations: pd.DataFrame, score: str) -> Figure:
    """The share of 'not true' against the score: a row a group, a column a truth value."""
    groups, truths = (list(correlations[name].unique()) for name in ("group", "truth"))
    figure, panels = _grid(len(groups), len(truths), 3.1, 2.4, sharex=True, sharey=True)
    for row in correlations.itertuples():
        axes = panels[groups.index(row.group), truths.index(row.truth)]
        part = shares[(shares["group"] == row.group) & (shares["truth"] == row.truth)]
        colour = _colour(row.truth, 0)
        _points(axes, part["score"], part["share_not_true"], colour, len(shares))
        result = "no correlation"
        if not np.isnan(row.r):
            line = stats.linregress(part["score"], part["share_not_true"])
            ends = np.array([part["score"].min(), part["score"].max()])
            axes.plot(ends, line.intercept + line.slope * ends, color=colour)
            result = f"r = {row.r:.2f}, uncorrected p = {row.p:.2g}"
        axes.set_title(f"{_short(row.group)}, {row.truth} stimuli\n{result}", fontsize=9)
    panels[0, 0].set_ylim(-0.05, 1.05)
    panels[0, 0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.supxlabel(_short(score), fontsize=9)
    figure.supylabel("people who answered 'not true'", fontsize=9)
    return figure


def as_svg(figure: Figure, synthetic: bool) -> bytes:
    if synthetic:
        figure.suptitle("Synthetic data", x=0.01, ha="left", color=PALETTE[3], fontsize=9)
    return figure_bytes(figure)


def _grid(
    rows: int, columns: int, width: float, height: float, margin: float = 0.2, **options: Any
) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(columns * width, rows * height + margin), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def _box(axes: Axes, values: pd.Series, place: float, width: float, colour: str) -> None:
    line = {"color": colour}
    axes.boxplot(
        values,
        positions=[place],
        widths=width,
        manage_ticks=False,
        showfliers=False,
        showcaps=False,
        boxprops=line,
        whiskerprops=line,
        medianprops=line | {"linewidth": 2},
    )


def _points(axes: Axes, x: Any, y: Any, colour: str, in_all: int) -> None:
    dense = in_all > _MOST_VECTOR_POINTS
    axes.plot(x, y, "o", color=colour, markersize=3.5, mew=0, alpha=0.55, rasterized=dense)


def _colour(level: object, rank: int) -> str:
    return _TRUTH_COLOURS.get(str(level), PALETTE[rank % len(PALETTE)])


def _short(label: object) -> str:
    text = str(label)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def _power_of_ten(exponent: float, _: object) -> str:
    if exponent < 3.5 or not float(exponent).is_integer():
        return f"{10 ** min(exponent, 300):.4g}"
    return "10" + f"{exponent:.0f}".translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
