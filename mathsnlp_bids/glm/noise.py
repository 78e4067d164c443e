"""ARMA(1,1) noise: a grid of models, and the one that explains each voxel's residuals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mathsnlp_bids.glm import kernels
from mathsnlp_bids.glm.bases import Bases


@dataclass(frozen=True)
class Arma:
    """Noise that follows e[t] = phi·e[t-1] + u[t] + theta·u[t-1], scaled to unit variance."""

    phi: float = 0.0
    theta: float = 0.0

    @property
    def first_lag(self) -> float:
        phi, theta = self.phi, self.theta
        return (phi + theta) * (1 + phi * theta) / (1 + 2 * phi * theta + theta**2)

    def correlations(self, lags: int) -> np.ndarray:
        """At lags 0 to `lags - 1`."""
        return np.r_[1, self.first_lag * self.phi ** np.arange(lags - 1)]

    def whitening_steps(self, kept: np.ndarray) -> np.ndarray:
        steps = np.empty((len(kept), 3))
        kernels.whitening_steps(self.phi, self.first_lag, kept, steps)
        return steps


GRID = (
    Arma(),
    *(
        Arma(phi, theta / 10)
        for phi in (0.0, 0.2, 0.35, 0.5, 0.6, 0.7, 0.8, 0.87, 0.93)
        for theta in range(-8, 9)
        if abs(phi + theta / 10) > 0.01 and phi + theta / 10 > -0.45
    ),
)


def expected_lag_sums(bases: Bases, kept: Sequence[np.ndarray], lags: int) -> np.ndarray:
    """(lags, longest run): what each lag of the noise adds to each lag sum of the residuals.

    Fitting removes part of the noise, so residuals are less autocorrelated than the noise is.
    With S(k) the symmetric shift by k scans and M the residual projection, this is the trace of
    M·S(k)·M·S(j), doubled for j > 0.
    """
    longest = max(len(k) for k in kept)
    expected = np.zeros((lags, longest))
    width = bases.to_shared.shape[1]
    across = [np.sum([s.T @ _shifted(s, k) for s in bases.shared], axis=0) for k in range(lags)]
    for run, run_kept in enumerate(kept):
        columns, scans = bases.columns(run), len(run_kept)
        size = 1 << (2 * scans).bit_length()
        spectrum = np.fft.rfft(columns, size, axis=0).conj()
        for lag in range(min(lags, scans)):
            shifted = _shifted(columns, lag) * run_kept[:, None]
            inner = columns.T @ shifted
            inner[len(inner) - width :, len(inner) - width :] = across[lag]
            other = np.fft.rfft(columns @ inner - 2 * shifted, size, axis=0)
            cross = np.fft.irfft(2 * (other * spectrum).real.sum(axis=1), size)[:scans]
            cross[0] /= 2
            cross[lag] += np.count_nonzero(run_kept[lag:] & run_kept[: scans - lag])
            expected[lag, :scans] += cross
    return expected


def _shifted(columns: np.ndarray, lag: int) -> np.ndarray:
    """The mean of the columns moved forwards and backwards by `lag` scans."""
    out = np.zeros_like(columns)
    stay = max(len(columns) - lag, 0)
    out[lag:] += columns[:stay] / 2
    out[:stay] += columns[lag:] / 2
    return out


class NoiseChooser:
    """Gives each voxel the model of GRID whose residuals would look most like the voxel's."""

    def __init__(self, bases: Bases, kept: Sequence[np.ndarray], lags: int) -> None:
        mixing = expected_lag_sums(bases, kept, lags)
        sums = np.array([mixing @ model.correlations(mixing.shape[1]) for model in GRID])
        self._expected = (sums[:, 1:] / sums[:, :1]).astype(np.float32)

    def choose(self, lag_sums: np.ndarray) -> np.ndarray:
        """From the (lags, voxels) sums of least-squares residuals, indices into GRID."""
        observed = lag_sums[1:] / np.maximum(lag_sums[0], 1e-30)
        return np.argmin((self._expected**2).sum(axis=1) - 2 * observed.T @ self._expected.T, 1)
