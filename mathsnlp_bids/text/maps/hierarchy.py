"""Ward's agglomerative clustering, cut into as many leaves as there are spectral clusters."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster import hierarchy


@dataclass(frozen=True)
class Tree:
    leaves: np.ndarray  # each word's leaf, numbered from 0 down the dendrogram
    places: np.ndarray  # (merges, 4): the corners of each link, in leaves
    heights: np.ndarray  # (merges, 4): and in Ward's distance


def ward_tree(unit: np.ndarray, n_leaves: int) -> Tree:
    merges = hierarchy.linkage(unit, "ward")
    drawn = hierarchy.dendrogram(merges, n_leaves, "lastp", no_plot=True, distance_sort=True)
    # fcluster gives fewer leaves than asked where distances tie, so follow the drawn ones down.
    leaf_of = np.full(2 * len(unit) - 1, -1)
    leaf_of[drawn["leaves"]] = np.arange(n_leaves)
    for merge in reversed(range(len(unit) - n_leaves)):
        leaf_of[merges[merge, :2].astype(int)] = leaf_of[len(unit) + merge]
    # SciPy puts the leaves at 5, 15, 25...
    return Tree(
        leaf_of[: len(unit)], (np.array(drawn["icoord"]) - 5) / 10, np.array(drawn["dcoord"])
    )
