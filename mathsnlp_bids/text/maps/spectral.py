"""Spectral clustering as Pereira et al. do it (Debray 2022, appendix A.2)."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.cluster import KMeans

VARIANCE_KEPT = 0.99
KMEANS_STARTS = 10
# With fewer words a dimension than the thesis had, negative eigenvalues are set aside once they
# cancel this share of the positive ones. Past it, planted clusters merged.
THESIS_WORDS_A_DIMENSION = 20
MOST_CANCELLED = 0.05
_MOST_WORDS_SOLVED_DENSELY = 3000


@dataclass(frozen=True)
class Embedding:
    coordinates: np.ndarray  # (words, kept eigenvectors), each of length 1
    ignores_negative: bool  # the one departure from the appendix


def spectral_embedding(unit: np.ndarray) -> Embedding:
    """Steps 1 to 6, for vectors of length 1 (words, dimensions).

    Zeroing the diagonal makes negative eigenvalues. Among many words they weigh little; among
    few they cancel the total that step 6 divides by (wholly, with no more words than dimensions),
    and the rule would keep the constant eigenvector alone. Then they count for nothing.
    """
    falling, vectors = _eigenpairs(unit)
    values = falling[np.argsort(-np.abs(falling), kind="stable")][: min(unit.shape)]
    cancelled = -values[values < 0].sum() / values[values > 0].sum()
    is_short = len(unit) < THESIS_WORDS_A_DIMENSION * unit.shape[1]
    ignores_negative = bool(
        (is_short and cancelled > MOST_CANCELLED) or (cancelled and _n_kept(values) == 1)
    )
    if ignores_negative:
        values = falling[: min(unit.shape)].clip(min=0)
    # The first eigenvector is constant, and alone would leave nothing to cluster.
    n_positive = int((values[: _n_kept(values)] > 0).sum())
    kept = vectors[:, : max(2, n_positive)]
    return Embedding(kept / np.linalg.norm(kept, axis=0), ignores_negative)


def _n_kept(values: np.ndarray) -> int:
    return int(np.argmax(np.cumsum(values) / values.sum() >= VARIANCE_KEPT)) + 1


def _eigenpairs(unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row-normalised similarities' eigenvalues, falling, and leading right eigenvectors.

    With W = (cosines + 1) / 2 - I and D its row sums, D⁻¹W is similar to the symmetric D^-½ W D^-½,
    which is a diagonal plus a product of thin factors: a long list never needs the square matrix.
    """
    n_words = len(unit)
    factor = np.column_stack([unit, np.ones(n_words)]) / np.sqrt(2)
    # W has a positive eigenvalue for each singular value above 1, and rescaling keeps the signs.
    n_leading = max(2, int((linalg.svdvals(factor) > 1).sum()))
    degrees = factor @ factor.sum(axis=0) - 1
    factor /= np.sqrt(degrees)[:, None]
    if n_words <= _MOST_WORDS_SOLVED_DENSELY:
        symmetric = factor @ factor.T
        np.fill_diagonal(symmetric, 0)
        values, vectors = linalg.eigh(symmetric, driver="evd")
    else:
        operator = LinearOperator(
            (n_words, n_words),
            matvec=lambda x: factor @ (factor.T @ x.ravel()) - x.ravel() / degrees,
            dtype=float,
        )
        start = np.random.default_rng(0).normal(size=n_words)
        values, vectors = eigsh(operator, n_leading, which="LA", v0=start, tol=1e-8)
        # The negative ones only enter step 6's total. They lie too close together to converge,
        # and interlace with the diagonal, whose entries therefore stand in for them.
        values = np.concatenate([np.sort(-1 / degrees)[:-n_leading], values])
    return values[::-1], vectors[:, ::-1][:, :n_leading] / np.sqrt(degrees)[:, None]


def k_means(coordinates: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """Step 7: each word's cluster."""
    model = KMeans(n_clusters, n_init=KMEANS_STARTS, random_state=seed)
    return by_first_member(model.fit_predict(coordinates))


def by_first_member(labels: np.ndarray) -> np.ndarray:
    """Number clusters from 0 in the order of their first, and so most frequent, words."""
    _, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[codes]
