"""p and z of t and F statistics. z stays finite and accurate where p is too small to store."""

import numpy as np
from scipy import special

_SMALLEST_P = 1e-280


def t_to_z_and_p(t: np.ndarray, dof: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """p is one-sided: small for large positive t."""
    t, dof = np.broadcast_arrays(np.asarray(t, dtype=float), dof)
    z = _hill_z(t, dof)
    beyond_series = (dof < 20) | (t**2 > dof)
    z[beyond_series] = _exact_z(t[beyond_series], dof[beyond_series])
    z = np.copysign(z, t)
    return z, special.ndtr(-z)


def _hill_z(t: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """|z| by Hill's normalising series: ten times faster, and within 1e-7 where it is used."""
    a = np.maximum(dof, 1) - 0.5
    b, y = 48 * a * a, a * np.log1p(t * t / dof)
    last = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y * y + 100 + b)
    return ((last + y + 3) / b + 1) * np.sqrt(y)


def _exact_z(t: np.ndarray, dof: np.ndarray) -> np.ndarray:
    tail = special.stdtr(dof, -np.abs(t))
    z, far = -special.ndtri(tail), tail < _SMALLEST_P
    both_tails = _log_beta_tail(dof[far] / 2, 0.5, t[far] ** 2 / dof[far])
    z[far] = -special.ndtri_exp(both_tails - np.log(2))
    return z


def f_to_z_and_p(
    f: np.ndarray, rows: np.ndarray | float, dof: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    f, rows, dof = np.broadcast_arrays(np.asarray(f, dtype=float), rows, dof)
    p = special.fdtrc(rows, dof, f)
    z = -special.ndtri(p)
    low, far = p > 1 - 1e-6, p < _SMALLEST_P
    z[low] = special.ndtri(np.maximum(special.fdtr(rows[low], dof[low], f[low]), _SMALLEST_P))
    odds = rows[far] * f[far] / dof[far]
    z[far] = -special.ndtri_exp(_log_beta_tail(dof[far] / 2, rows[far] / 2, odds))
    return z, p


def _log_beta_tail(a: np.ndarray, b: np.ndarray | float, odds: np.ndarray) -> np.ndarray:
    """log I(x; a, b) at x = 1 / (1 + odds), by a series that converges fast far in the tail."""
    term, total = np.ones_like(odds), np.ones_like(odds)
    for k in range(1, 12):
        term = term * (b - k) / ((a + k) * odds)
        total += term
    log_x = -np.log1p(odds)
    return (
        a * log_x
        + (b - 1) * (np.log(odds) + log_x)
        - np.log(a)
        - special.betaln(a, b)
        + np.log(total)
    )
