"""What the script of the interactive map (templates/map_explorer.js) is given."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mathsnlp_bids.report.map_figures import THEME_COLOURS


def explorer_data(
    tables: Mapping[str, pd.DataFrame],
    cells: list[np.ndarray],
    neighbours: np.ndarray,
    cosines: np.ndarray,
) -> dict[str, Any]:
    """Words and clusters, which refer to each other by their place in these lists."""
    words = [
        {
            "text": word.word,
            "cluster": word.cluster - 1,
            "leaf": word.leaf - 1,
            "at": None if np.isnan(word.x) else [round(word.x, 5), round(word.y, 5)],
            "near": near.tolist(),
            "cosines": similar.round(2).tolist(),
        }
        for word, near, similar in zip(
            tables["words"].itertuples(), neighbours, cosines, strict=True
        )
    ]
    clusters = [
        {
            "name": cluster.name,
            "colour": THEME_COLOURS[cluster.theme - 1],
            "stability": round(cluster.stability, 2),
            "at": [round(cluster.x, 5), round(cluster.y, 5)],
            "corners": corners.round(5).tolist(),
        }
        for cluster, corners in zip(tables["clusters"].itertuples(), cells, strict=True)
    ]
    return {
        "words": words,
        "clusters": clusters,
        "leaves": list(tables["leaves"]["name"]),
        "colours": THEME_COLOURS,
    }
