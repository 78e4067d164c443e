"""Fitting a tile: a few hundred voxels that share a noise model, small enough to stay in cache."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mathsnlp_bids.glm import kernels
from mathsnlp_bids.glm.bases import Bases

TILE_VOXELS = 512


class ScaledRuns:
    """Raw runs, read as per cent change about each voxel's mean over its run's kept scans."""

    def __init__(self, data: Sequence[np.ndarray], kept: Sequence[np.ndarray]) -> None:
        self._data, self._kept = data, kept
        self._means = np.zeros((len(data), data[0].shape[1]), np.float32)

    def measure(self, start: int, stop: int) -> np.ndarray:
        """Find the means of a range of voxels, and return those that can be fitted."""
        totals = np.zeros((len(self._data), stop - start))
        changes = np.zeros(totals.shape, bool)
        for run, (values, kept) in enumerate(zip(self._data, self._kept, strict=True)):
            kernels.sum_and_change(values, kept, start, totals[run], changes[run])
            self._means[run, start:stop] = totals[run] / np.count_nonzero(kept)
        return start + np.flatnonzero((changes & np.isfinite(totals) & (totals > 0)).all(axis=0))

    def whitened(self, voxels: np.ndarray, steps: Sequence[np.ndarray]) -> list[np.ndarray]:
        """(scans, voxels) for each run, with zeros at dropped scans."""
        means, voxels = self._means.take(voxels, axis=1), voxels.astype(np.uint32)
        scales, states = 100 / means, np.zeros_like(means)
        tile = [np.empty((len(kept), len(voxels)), np.float32) for kept in self._kept]
        for run, values in enumerate(self._data):
            kernels.gather_whitened(
                values, voxels, means[run], scales[run], steps[run], states[run], tile[run]
            )
        return tile


@dataclass(frozen=True)
class TileFit:
    coefficients: np.ndarray
    """(rank, voxels), of the shared basis."""
    lag_sums: np.ndarray
    """(runs, lags, voxels): sums of the residuals' lagged products."""


class TileSolver:
    """Least squares in single precision, which is safe because the bases are orthonormal."""

    def __init__(self, bases: Bases, lags: int) -> None:
        self._columns = [bases.columns(run).astype(np.float32) for run in range(len(bases.own))]
        self._own = [block.shape[1] for block in bases.own]
        self._lags = lags

    def fit(self, tile: Sequence[np.ndarray]) -> TileFit:
        parts = [columns.T @ values for columns, values in zip(self._columns, tile, strict=True)]
        shared = np.sum([part[own:] for part, own in zip(parts, self._own, strict=True)], axis=0)
        lag_sums = np.zeros((len(tile), self._lags, shared.shape[1]), np.float32)
        for run, part in enumerate(parts):
            part[self._own[run] :] = shared
            kernels.residual_lag_sums(tile[run], self._columns[run] @ part, lag_sums[run])
        return TileFit(shared, lag_sums)
