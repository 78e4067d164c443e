"""The first-level fit: merged runs, a noise model for each voxel, contrasts and single trials."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mathsnlp_bids.errors import DataError
from mathsnlp_bids.glm import kernels
from mathsnlp_bids.glm.bases import Bases
from mathsnlp_bids.glm.noise import GRID, NoiseChooser
from mathsnlp_bids.glm.tails import f_to_z_and_p, t_to_z_and_p
from mathsnlp_bids.threads import Job, run_jobs


@dataclass(frozen=True)
class RunDesign:
    regressors: np.ndarray
    nuisance: np.ndarray
    kept: np.ndarray


@dataclass(frozen=True)
class ContrastMaps:
    effect: np.ndarray | None
    variance: np.ndarray | None
    statistic: np.ndarray
    z: np.ndarray
    p: np.ndarray
    is_f: bool
    dof: float


@dataclass(frozen=True)
class FirstLevelFit:
    valid: np.ndarray
    contrasts: dict[str, ContrastMaps]
    dof: int
    noise_summary: dict[str, float]
    responses: np.ndarray | None


def fit_first_level(
    runs: Sequence[RunDesign],
    data: Sequence[np.ndarray],
    contrasts: Mapping[str, np.ndarray],
    noise: Literal["ols", "arma"],
    *,
    trials: Sequence[RunDesign] | None = None,
    n_trials: int = 0,
    threads: int = 1,
    advance: Callable[[float], None] | None = None,
) -> FirstLevelFit:
    kept = [np.ascontiguousarray(run.kept, dtype=bool) for run in runs]
    bases = Bases.of([run.nuisance for run in runs], [run.regressors for run in runs], kept)
    dof = int(sum(k.sum() for k in kept)) - bases.rank
    if dof < 1:
        raise DataError("The design has as many columns as there are scans. Use fewer confounds.")
    n = data[0].shape[1]
    valid, means = np.ones(n, bool), np.zeros((len(runs), n), np.float32)
    for r, k in enumerate(kept):
        total, changes = np.zeros(n), np.zeros(n, bool)
        kernels.sum_and_change(data[r], k, 0, total, changes)
        valid &= changes & np.isfinite(total) & (total > 0)
        means[r] = total / k.sum()

    def solve(b, steps, voxels, lags):
        ys = []
        for r in range(len(runs)):
            y, m = np.empty((len(kept[r]), len(voxels)), np.float32), means[r, voxels]
            kernels.gather_whitened(
                data[r], voxels, m, 100 / m, steps[r].astype(np.float32), np.zeros_like(m), y
            )
            ys.append(y)
        shared = sum(s.T @ y for s, y in zip(b.shared, ys))
        sums = np.zeros((lags, len(voxels)), np.float32)
        for r, y in enumerate(ys):
            fitted = b.own[r] @ (b.own[r].T @ y) + b.shared[r] @ shared
            kernels.residual_lag_sums(y, fitted.astype(np.float32), sums)
        return ys, shared, sums

    labels = np.where(valid, 0, -1)
    if noise == "arma":
        chooser, white = NoiseChooser(bases, kept, 7), [GRID[0].whitening_steps(k) for k in kept]
        for voxels in np.array_split(np.flatnonzero(valid), n // 512 + 1):
            labels[voxels] = chooser.choose(solve(bases, white, voxels, 7)[2])
    responses = None
    if trials is not None:
        mine = [
            np.flatnonzero(t.regressors[k, :n_trials].any(axis=0)) for t, k in zip(trials, kept)
        ]
        trial_bases = Bases.of(
            [np.hstack([t.regressors[:, m], t.nuisance]) for t, m in zip(trials, mine)],
            [t.regressors[:, n_trials:] for t in trials],
            kept,
        )
        responses = np.zeros((n_trials, n), np.float32)
    out = {name: np.zeros((3, n)) for name in contrasts}
    ranks = {name: np.linalg.matrix_rank(np.atleast_2d(c)) for name, c in contrasts.items()}

    def fit(label) -> Job:
        steps = [GRID[label].whitening_steps(k) for k in kept]
        b = bases.whitened(steps)
        tb = trial_bases.whitened(steps) if trials is not None else None
        members = np.flatnonzero(labels == label)
        for voxels in np.array_split(members, len(members) // 512 + 1):
            ys, shared, sums = solve(b, steps, voxels, 1)
            s2 = np.maximum(sums[0] / dof, 1e-20)
            for name, c in contrasts.items():
                w = c @ b.to_shared
                if w.ndim == 1:
                    e, v = w @ shared, s2 * (w @ w)
                    out[name][:, voxels] = e, v, e / np.sqrt(v)
                else:
                    w = np.linalg.svd(w)[2][: ranks[name]]
                    out[name][2, voxels] = ((w @ shared) ** 2).mean(axis=0) / s2
            if tb is not None:
                common = sum(s.T @ y for s, y in zip(tb.shared, ys))
                for r, m in enumerate(mine):
                    est = tb.to_own[r] @ (tb.own[r].T @ ys[r]) - tb.overlap[r] @ common
                    responses[np.ix_(m, voxels)] = est[: len(m)]
            yield len(voxels)

    run_jobs(map(fit, np.unique(labels[valid])), threads, advance)
    maps = {}
    for name, (e, v, s) in out.items():
        is_f = np.ndim(contrasts[name]) == 2
        z, p = f_to_z_and_p(s, ranks[name], dof) if is_f else t_to_z_and_p(s, dof)
        z[~valid], p[~valid] = 0, 1
        maps[name] = ContrastMaps(None if is_f else e, None if is_f else v, s, z, p, is_f, dof)
    lag1 = [GRID[g].first_lag for g in labels[valid]]
    summary = (
        {"median_lag1_autocorrelation": float(np.median(lag1))} if noise == "arma" and lag1 else {}
    )
    return FirstLevelFit(valid, maps, dof, summary, responses)
