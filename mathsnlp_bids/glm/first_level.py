"""The first-level fit: merged runs, a noise model for each voxel, contrasts and single trials.

A first pass over the data gives each voxel a noise model. A second solves once a model, for all
of its voxels. docs/noise-model.md has the method.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mathsnlp_bids.errors import DataError
from mathsnlp_bids.glm import kernels
from mathsnlp_bids.glm.bases import Bases
from mathsnlp_bids.glm.contrast_tests import ContrastTester, NoiseMeasure
from mathsnlp_bids.glm.noise import GRID, WHITE, Arma, NoiseChooser
from mathsnlp_bids.glm.single_trials import TrialDesign, TrialSolver
from mathsnlp_bids.glm.tails import f_to_z_and_p, t_to_z_and_p
from mathsnlp_bids.glm.tiles import TILE_VOXELS, ScaledRuns, TileSolver
from mathsnlp_bids.threads import Job, run_jobs

_JOB_VOXELS = 32 * TILE_VOXELS
_INVALID = -1


@dataclass(frozen=True)
class RunDesign:
    regressors: np.ndarray
    """(scans, p): the columns of interest, the same in every run."""
    nuisance: np.ndarray
    """(scans, q): this run's own intercept, drifts and confounds."""
    kept: np.ndarray
    """(scans,) bool. What the other scans hold affects nothing."""


@dataclass(frozen=True)
class ContrastMaps:
    """Arrays of (voxels,). An F test has no effect and no variance."""

    effect: np.ndarray | None
    variance: np.ndarray | None
    statistic: np.ndarray
    z: np.ndarray
    p: np.ndarray
    """One-sided for a t test."""
    is_f: bool
    dof: float
    """The median over voxels. Each voxel's z and p use its own."""


@dataclass(frozen=True)
class FirstLevelFit:
    valid: np.ndarray
    """False where a voxel is constant, not finite or without a positive mean in some run."""
    contrasts: dict[str, ContrastMaps]
    dof: int
    """Kept scans less the design's rank."""
    noise_summary: dict[str, float]
    responses: np.ndarray | None
    """(trials, voxels), float32."""


def fit_first_level(
    runs: Sequence[RunDesign],
    data: Sequence[np.ndarray],
    contrasts: Mapping[str, np.ndarray],
    noise: Literal["ols", "arma"] | Arma,
    *,
    trials: Sequence[RunDesign] | None = None,
    n_trials: int = 0,
    threads: int = 1,
    advance: Callable[[float], None] | None = None,
) -> FirstLevelFit:
    """Fit raw float32 (scans, voxels) runs, in per cent of each voxel's mean over its run.

    A (p,) contrast is a t test and a (rows, p) one an F test; each must be estimable. An `Arma`
    as `noise` is taken as known, which gives textbook generalised least squares. `trials` is a
    second design, whose first `n_trials` regressors are one a trial. `advance` is told of voxels
    done. Invalid voxels get 0, and a p of 1.
    """
    _check_shapes(runs, data, trials)
    # Its intercept takes all that a run of one scan could tell.
    used = [index for index, run in enumerate(runs) if np.count_nonzero(run.kept) > 1]
    if not used:
        raise DataError("Every scan is flagged as an outlier or as not in a steady state.")
    kept = [np.array(runs[index].kept, dtype=bool) for index in used]
    bases = Bases.of([runs[i].nuisance for i in used], [runs[i].regressors for i in used], kept)
    trial_design = None
    if trials is not None:
        trial_design = TrialDesign(
            [trials[i].regressors for i in used], [trials[i].nuisance for i in used], kept, n_trials
        )
    weights = [np.asarray(contrast, dtype=float) for contrast in contrasts.values()]
    fitter = _Fitter([data[index] for index in used], kept, bases, weights, noise, trial_design)
    run_jobs(fitter.choosing_jobs(), threads, advance)
    run_jobs(fitter.fitting_jobs(), threads, advance)

    valid, maps = fitter.labels != _INVALID, {}

    def finish(index: int, name: str) -> Job:
        maps[name] = _contrast_maps(fitter.results[:, index], weights[index].ndim == 2, valid)
        yield 1

    run_jobs((finish(index, name) for index, name in enumerate(contrasts)), threads)
    ordered = {name: maps[name] for name in contrasts}
    return FirstLevelFit(valid, ordered, fitter.dof, fitter.noise_summary(), fitter.responses)


def _check_shapes(
    runs: Sequence[RunDesign], data: Sequence[np.ndarray], trials: Sequence[RunDesign] | None
) -> None:
    """The compiled loops check no bounds."""
    for run, values, trial_run in zip(runs, data, trials or runs, strict=True):
        if values.shape != (len(run.kept), data[0].shape[1]):
            raise ValueError(f"data of shape {values.shape} for a run of {len(run.kept)} scans")
        if not np.array_equal(run.kept, trial_run.kept):
            raise ValueError("the trials' design must keep the same scans")


class _Fitter:
    """The jobs of both passes. Each writes to its own voxels, so threads change no result."""

    def __init__(
        self,
        data: Sequence[np.ndarray],
        kept: Sequence[np.ndarray],
        bases: Bases,
        contrasts: Sequence[np.ndarray],
        noise: Literal["ols", "arma"] | Arma,
        trials: TrialDesign | None,
    ) -> None:
        scans, voxels = sum(int(k.sum()) for k in kept), data[0].shape[1]
        self.dof = scans - bases.rank
        if self.dof < 1:
            raise DataError(
                f"The design has {bases.rank} independent columns for {scans} scans, which leaves "
                "nothing to measure the noise with. Use fewer confounds or regressors."
            )
        self._runs, self._kept, self._bases = ScaledRuns(data, kept), kept, bases
        self._contrasts, self._trials = contrasts, trials
        self._models: Sequence[Arma] = GRID
        self._chooser = None
        if noise == "arma":
            self._measure = NoiseMeasure.estimated(kept, bases)
            self._chooser = NoiseChooser(bases, kept, self._measure.lags)
        else:
            self._models = [WHITE if noise == "ols" else noise]
            self._measure = NoiseMeasure.known(kept, self.dof)
        self.labels = np.full(voxels, _INVALID)
        self.results = np.zeros((4, len(contrasts), voxels))
        self.responses = np.zeros((trials.n_trials, voxels), np.float32) if trials else None

    def choosing_jobs(self) -> list[Job]:
        solver = TileSolver(self._bases, self._measure.lags)
        steps = [WHITE.whitening_steps(kept) for kept in self._kept]

        def choose(start: int, stop: int) -> Job:
            voxels = self._runs.measure(start, stop)
            self.labels[voxels] = 0
            if self._chooser and len(voxels):
                with np.errstate(all="ignore"):
                    fit = solver.fit(self._runs.whitened(voxels, steps))
                    self.labels[voxels] = self._chooser.choose(fit.lag_sums)
            yield stop - start - len(voxels) / 2

        count = len(self.labels)
        return [choose(at, min(at + TILE_VOXELS, count)) for at in range(0, count, TILE_VOXELS)]

    def fitting_jobs(self) -> list[Job]:
        shares = []
        for label, model in enumerate(self._models):
            voxels = np.flatnonzero(self.labels == label)
            shares += [(model, part) for part in _parts(voxels, _JOB_VOXELS)]
        return [self._fit(*share) for share in sorted(shares, key=lambda share: -len(share[1]))]

    def _fit(self, model: Arma, members: np.ndarray) -> Job:
        steps = [model.whitening_steps(kept) for kept in self._kept]
        bases = self._bases.whitened(steps)
        solver = TileSolver(bases, self._measure.lags)
        tester = ContrastTester(self._contrasts, bases, self._measure)
        trial_solver = TrialSolver(self._trials, steps) if self._trials else None
        for voxels in _parts(members, TILE_VOXELS):
            with np.errstate(all="ignore"):
                tile = self._runs.whitened(voxels, steps)
                fit = solver.fit(tile)
                # Values can overflow once scaled, where a mean is almost zero.
                finite = np.isfinite(fit.lag_sums).all(axis=(0, 1))
                self.labels[voxels[~finite]] = _INVALID
                self.results[:, :, voxels] = np.where(finite, tester.test(fit), 0)
                if trial_solver and self.responses is not None:
                    responses = trial_solver.responses(tile)
                    responses[:, ~finite] = 0
                    kernels.scatter(responses, voxels, self.responses)
            yield len(voxels) / 2

    def noise_summary(self) -> dict[str, float]:
        labels = self.labels[self.labels != _INVALID]
        if not (self._chooser and len(labels)):
            return {}
        first_lags = np.array([model.first_lag for model in GRID])
        return {"median_lag1_autocorrelation": float(np.median(first_lags[labels]))}


def _parts(voxels: np.ndarray, most: int) -> list[np.ndarray]:
    return [voxels[start : start + most] for start in range(0, len(voxels), most)]


def _contrast_maps(results: np.ndarray, is_f: bool, valid: np.ndarray) -> ContrastMaps:
    effect, variance, dof, numerator_dof = results[:, valid]
    statistic, z, p = np.zeros(len(valid)), np.zeros(len(valid)), np.ones(len(valid))
    typical_dof = float(np.median(dof)) if len(dof) else 0.0
    if is_f:
        statistic[valid] = effect / variance
        z[valid], p[valid] = f_to_z_and_p(statistic[valid], numerator_dof, dof)
        return ContrastMaps(None, None, statistic, z, p, True, typical_dof)
    statistic[valid] = effect / np.sqrt(variance)
    z[valid], p[valid] = t_to_z_and_p(statistic[valid], dof)
    return ContrastMaps(results[0].copy(), results[1].copy(), statistic, z, p, False, typical_dof)
