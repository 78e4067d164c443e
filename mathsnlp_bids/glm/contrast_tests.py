"""Effects, variances and degrees of freedom of contrasts, from whitened residuals.

An effect is a weighted sum of whitened scans, w·y, and its variance is w'·V·w. Where the noise is
known, V is a multiple of the identity. Where it was estimated, whitening is imperfect, so V is
measured: a variance and a few autocovariances for each run, freed of the bias of residuals. The
degrees of freedom are Satterthwaite's for that measurement.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mathsnlp_bids.glm.bases import Bases
from mathsnlp_bids.glm.tiles import TileFit

_DOF_FOR_EACH_LAG = 15
_FEWEST_DOF_OF_A_RUN = 40
_LEAST_SHARE_OF_PLAIN_VARIANCE = 0.25
_SMALLEST_RUN_VARIANCE = 1e-20


@dataclass(frozen=True)
class NoiseMeasure:
    """How sums of lagged residuals become covariances. A pool is a run, or all runs together."""

    pools: np.ndarray
    """(pools, runs), of 0 and 1."""
    information: np.ndarray
    """(pools, lags, lags): the expected sums for a unit of noise at each lag."""
    known_dof: int | None = None

    @classmethod
    def known(cls, runs: int, dof: int) -> "NoiseMeasure":
        return cls(np.ones((1, runs)), np.full((1, 1, 1), float(dof)), dof)

    @classmethod
    def estimated(cls, expected: np.ndarray) -> "NoiseMeasure":
        """From `expected_lag_sums`. Short runs are pooled, and short data get fewer lags."""
        run_dofs = expected[:, 0, 0]
        apart = run_dofs.min() >= _FEWEST_DOF_OF_A_RUN
        pools = np.eye(len(run_dofs)) if apart else np.ones((1, len(run_dofs)))
        lags = min(expected.shape[1], 1 + int((pools @ run_dofs).min() / _DOF_FOR_EACH_LAG))
        information = np.tensordot(pools, expected[:, :lags, :lags], 1)
        information[:, :, 1:] /= 2
        return cls(pools, information.swapaxes(1, 2))

    @property
    def lags(self) -> int:
        return self.information.shape[1]


class ContrastTester:
    """Tests every contrast on tiles that were whitened as `bases` was."""

    def __init__(
        self, contrasts: Sequence[np.ndarray], bases: Bases, measure: NoiseMeasure
    ) -> None:
        self._measure = measure
        self._rows = [_basis_rows(contrast, bases) for contrast in contrasts]
        self._is_f = np.array([contrast.ndim == 2 for contrast in contrasts], dtype=bool)
        sums = np.zeros((len(contrasts), len(bases.shared), measure.lags))
        self._run_overlaps = {}
        for index, rows in enumerate(self._rows):
            weights = [block @ rows.T for block in bases.shared]
            sums[index] = [
                [np.vdot(w[lag:], w[: max(len(w) - lag, 0)]) for lag in range(measure.lags)]
                for w in weights
            ]
            if self._is_f[index]:
                shares = measure.pools @ np.array([(w.T @ w).ravel() for w in weights])
                self._run_overlaps[index] = shares @ shares.T
        sums = measure.pools @ sums
        inverse = np.linalg.pinv(measure.information, rtol=1e-6)
        self._shares = sums[:, :, 0]
        self._lag_weights = np.einsum("pkj,cpk->cpj", inverse, sums)
        self._uncertainty = (self._lag_weights * sums).sum(axis=2)

    def test(self, fit: TileFit) -> np.ndarray:
        """(4, contrasts, voxels): the effect, its variance, its degrees of freedom, and the
        numerator's. For an F test the first two are sums of squares, observed and expected."""
        measure = self._measure
        lag_sums = np.tensordot(measure.pools, fit.lag_sums, 1)
        run_variance = np.maximum(
            lag_sums[:, 0] / measure.information[:, :1, 0], _SMALLEST_RUN_VARIANCE
        )
        plain = self._shares @ run_variance
        result = np.ones((4, *plain.shape))
        effect, variance, dof, numerator_dof = result
        measured = np.tensordot(self._lag_weights, lag_sums, 2)
        variance[:] = np.maximum(measured, _LEAST_SHARE_OF_PLAIN_VARIANCE * plain)
        dof[:] = measure.known_dof or plain**2 / (self._uncertainty @ run_variance**2)
        coefficients = fit.coefficients.astype(float)
        for index, rows in enumerate(self._rows):
            values = rows @ coefficients
            effect[index] = (values**2).sum(axis=0) if self._is_f[index] else values[0]
        # Box's correction: rows that rest on noisier runs dominate the sum of squares.
        for index, overlap in self._run_overlaps.items():
            spread = (run_variance * (overlap @ run_variance)).sum(axis=0)
            numerator_dof[index] = plain[index] ** 2 / spread
        return result


def _basis_rows(contrast: np.ndarray, bases: Bases) -> np.ndarray:
    """The contrast on the orthonormal basis. An F test's rows are made orthonormal too."""
    if contrast.ndim == 1:
        return contrast[None] @ bases.to_shared
    rows = contrast[contrast.any(axis=1)]
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    rank = np.linalg.matrix_rank(rows, rtol=1e-10)
    rows = rows @ bases.to_shared
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return np.linalg.svd(rows, full_matrices=False)[2][:rank]
