"""The group report's interval plots."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special

from mathsnlp_bids.report.design_figures import shortened
from mathsnlp_bids.report.page import PALETTE, data_uri, figure_bytes, figure_style

MOST_REGIONS = 30
_MOST_FEATURES = 12


def _inches_for(names: list[str]) -> float:
    """Room for labels. Figures are laid out by rule, which takes half the time of measuring."""
    return 0.25 + 0.068 * max((len(shortened(name)) for name in names), default=0)


def roi_figure(rois: pd.DataFrame, unit: str, ceiling: pd.Series | None = None) -> str:
    """A panel a group and a row a region, from one contrast's rows of the ROI table.

    With `ceiling`, by region, the rows are of several feature sets, named under `contrast`.
    """
    best = rois.groupby("roi", sort=False)["p"].min()
    names = list(best.index[best.rank(method="first", na_option="bottom") <= MOST_REGIONS])
    groups, series = (list(dict.fromkeys(rois[column])) for column in ("group", "contrast"))
    left, width = _inches_for(names), 10.5
    legend = 0.3 * (len(series) > 1 or ceiling is not None)
    height = 0.85 + legend + len(names) * max(0.2, 0.1 * len(series))
    with figure_style():
        figure = Figure((width, height))
        step = min(4.0, (width - left) / len(groups))
        low, high = np.nanmin([*rois["ci_low"], 0]), np.nanmax([*rois["ci_high"], 0])
        high = max(high, ceiling.max()) if ceiling is not None and ceiling.count() else high
        margin = 0.04 * (high - low) or 1
        for index, group in enumerate(groups):
            box = (left + index * step) / width, 0.5 / height, (step - 0.2) / width
            axes = figure.add_axes((*box, (height - 0.8 - legend) / height))
            axes.axvline(0, color="#999", lw=0.8)
            for number, name in enumerate(series):
                own = rois[(rois["group"] == group) & (rois["contrast"] == name)]
                own = own.set_index("roi").reindex(names)
                rows = np.arange(len(names)) + 0.7 * (number - (len(series) - 1) / 2) / len(series)
                colour = PALETTE[(number if len(series) > 1 else index) % len(PALETTE)]
                faces = np.where(own["p_bonferroni"] < 0.05, colour, "white")
                axes.hlines(
                    rows, own["ci_low"], own["ci_high"], colour, lw=1.2, label=shortened(name)
                )
                axes.scatter(own["mean"], rows, 18, list(faces), edgecolors=colour, zorder=3)
                starred = (own["p_crossed_bonferroni"] < 0.05).to_numpy()
                edge = np.full(starred.sum(), high + 1.5 * margin)
                axes.scatter(edge, rows[starred], 40, colour, marker="*", lw=0)
            if ceiling is not None and group in ceiling.index:
                values = ceiling[group].reindex(names)
                axes.scatter(
                    values, range(len(names)), 90, "#333", marker="|", label="noise ceiling"
                )
            if legend and index == 0:
                figure.legend(loc="upper center", ncols=len(series) + 1)
            axes.set(
                xlim=(low - margin, high + 3 * margin),
                ylim=(len(names) - 0.4, -0.6),
            )
            axes.set_title(shortened(group), y=1)
            axes.locator_params(axis="x", nbins=4)
            labelled = names if index == 0 else []
            axes.set_yticks(range(len(labelled)), map(shortened, labelled))
        figure.text((left + step * len(groups) / 2) / width, 0.06 / height, unit, ha="center")
        return data_uri(figure_bytes(figure))


def label_columns(stimuli: pd.DataFrame) -> list[str]:
    """The one or two columns that best sort the stimuli: category and truth, where they exist."""
    labels = [c for c in stimuli.select_dtypes(exclude="number") if 2 <= stimuli[c].nunique() <= 12]
    labels = [column for column in labels if stimuli[column].nunique() < len(stimuli)]
    return sorted(labels, key=lambda column: (column != "category", column != "truth"))[:2]


def features_figure(stimuli: pd.DataFrame, features: list[str], labels: list[str]) -> str:
    """Each feature's mean and 95% interval by one label, split by a second if there is one."""
    features = features[:_MOST_FEATURES]
    across = list(dict.fromkeys(stimuli[labels[0]].dropna()))
    parts = list(stimuli.groupby(labels[1], sort=False)) if labels[1:] else [("", stimuli)]
    columns, rows = min(3, len(features)), -(-len(features) // 3)
    with figure_style():
        below = 0.25 + 0.45 * _inches_for(across)
        height = (1.9 + below) * rows + 0.3
        figure = Figure((3.5 * columns + 0.5, height))
        figure.subplots_adjust(
            0.25 / columns, below / height, 0.98, 1 - 0.6 / height, 0.25, (below + 0.3) / 1.6
        )
        for index, feature in enumerate(features):
            axes = figure.add_subplot(rows, columns, index + 1)
            for number, (name, part) in enumerate(parts):
                cells = (
                    part.groupby(labels[0])[feature].agg(["mean", "sem", "count"]).reindex(across)
                )
                reach = cells["sem"] * special.stdtrit(cells["count"] - 1, 0.975)
                places = np.arange(len(across)) + 0.6 * (number - (len(parts) - 1) / 2) / len(parts)
                axes.errorbar(
                    places, cells["mean"], reach, fmt="o", ms=4, label=shortened(str(name))
                )
            axes.set_xticks(range(len(across)), map(shortened, across), rotation=25, ha="right")
            axes.set_title(shortened(feature), y=1)
            axes.locator_params(axis="y", nbins=4)
            if labels[1:] and index == 0:
                figure.legend(loc="upper center", ncols=min(len(parts), 6))
        return data_uri(figure_bytes(figure))
