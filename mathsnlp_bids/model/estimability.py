"""What a design can tell apart: its rank, its estimable contrasts, its variance inflation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_NEGLIGIBLE = 1e-8


@dataclass(frozen=True)
class Identifiability:
    """`inflation` is infinite for a regressor that the others make up; `rank` counts nuisance."""

    rank: int
    inflation: np.ndarray
    correlations: np.ndarray
    _scales: np.ndarray
    _null_space: np.ndarray

    def is_estimable(self, contrast: np.ndarray) -> bool:
        rows = np.atleast_2d(contrast) / self._scales
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        return bool(np.all(np.abs(rows @ self._null_space.T) < 1e-6))


def orthonormal_basis(columns: np.ndarray) -> np.ndarray:
    """Of the columns' span, whatever their units."""
    norms = np.linalg.norm(columns, axis=0)
    basis, sizes, _ = np.linalg.svd(columns[:, norms > 0] / norms[norms > 0], full_matrices=False)
    return basis[:, sizes > _NEGLIGIBLE]


def identify(regressors: Sequence[np.ndarray], nuisance: Sequence[np.ndarray]) -> Identifiability:
    """Examine runs' (scans, p) regressors, given each run's own (scans, q) nuisance columns."""
    bases = [orthonormal_basis(columns) for columns in nuisance]
    adjusted = np.vstack([x - q @ (q.T @ x) for x, q in zip(regressors, bases, strict=True)])
    merged = np.vstack(regressors)
    scales = np.linalg.norm(merged, axis=0)
    scales[scales == 0] = 1
    count = merged.shape[1]
    padded = np.vstack([adjusted / scales, np.zeros((max(0, count - len(merged)), count))])
    _, sizes, directions = np.linalg.svd(padded, full_matrices=False)
    real = sizes > _NEGLIGIBLE
    centred = (merged - merged.mean(axis=0)) / scales
    spread = (centred**2).sum(axis=0)
    inflation = spread * ((directions[real] / sizes[real, None]) ** 2).sum(axis=0)
    inflation[(np.abs(directions[~real]) > 1e-6).any(axis=0)] = np.inf
    unit = centred / np.sqrt(np.where(spread > 0, spread, 1))
    rank = int(real.sum()) + sum(basis.shape[1] for basis in bases)
    return Identifiability(rank, inflation, unit.T @ unit, scales, directions[~real])
