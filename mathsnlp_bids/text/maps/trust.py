"""How far a clustering holds when the seed or the method changes."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

OTHER_SEEDS = 5
# A cluster's mean overlap with its best match under other seeds.
STABLE, UNSTABLE = 0.75, 0.5


def best_overlaps(clusters: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each cluster, its largest Jaccard index with a cluster of `others`."""
    shared = contingency_matrix(clusters, others)
    either = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
    return (shared / either).max(axis=1)


def agreement(
    clusters: np.ndarray, reruns: dict[int, np.ndarray], leaves: np.ndarray
) -> pd.DataFrame:
    """The clustering against each other seed's, and against the tree's leaves."""
    rivals = [("spectral", seed, labels) for seed, labels in reruns.items()]
    return pd.DataFrame(
        {
            "against": method,
            "seed": seed,
            "adjusted_rand": adjusted_rand_score(clusters, labels),
            "adjusted_mutual_information": adjusted_mutual_info_score(clusters, labels),
        }
        for method, seed, labels in [*rivals, ("hierarchical", None, leaves)]
    ).astype({"seed": "Int64"})
