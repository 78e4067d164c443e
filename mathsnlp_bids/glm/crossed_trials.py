"""What the crossed test needs from one participant, so that no image is read again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mathsnlp_bids.errors import DataError
from mathsnlp_bids.glm.bases import Bases
from mathsnlp_bids.glm.first_level import RunDesign

FORMAT_VERSION = 1
MAX_STORED_VALUES = 2**28  # 1 GiB of float32

_VALUES_IN_A_BLOCK = 2**21


@dataclass(frozen=True)
class TrialModel:
    """How one participant's trials enter the GLM. It holds no voxels.

    A trial's *score* is the product of its regressor with the GLM's least-squares residuals: the
    evidence that it drew more or less than the model expects. Scores exist however dense the trials.
    """

    stimuli: np.ndarray  # (trials,) text
    conditions: np.ndarray  # (trials,) text
    regressors: sparse.csr_array  # (kept scans, trials)
    explained: np.ndarray  # (rank, trials): the regressors on an orthonormal basis of the design
    weights: dict[str, np.ndarray]  # (trials,): what a trial's response adds to a contrast's effect
    dense: bool  # the voxels' data are those of `dense_residuals`, not the trials' responses

    @property
    def rows(self) -> int:
        """How many values the data hold for each voxel."""
        return min(self.regressors.shape) if self.dense else len(self.stimuli)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Plain arrays for `numpy.savez`, which need no pickling."""
        entries = self.regressors.tocoo()
        return {
            "format_version": np.array(FORMAT_VERSION),
            "stimuli": self.stimuli,
            "conditions": self.conditions,
            "regressor_shape": np.array(entries.shape),
            "regressor_places": np.array(entries.coords),
            "regressor_values": entries.data,
            "explained": self.explained,
            "contrasts": np.array(list(self.weights), dtype=str),
            "weights": np.array(list(self.weights.values())),
            "dense": np.array(self.dense),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "TrialModel":
        if (version := int(arrays["format_version"])) != FORMAT_VERSION:
            raise DataError(
                f"The stored trials have format {version}, and this version reads format "
                f"{FORMAT_VERSION}. Run the participant level again."
            )
        entries = (arrays["regressor_values"], tuple(arrays["regressor_places"]))
        return cls(
            arrays["stimuli"],
            arrays["conditions"],
            sparse.csr_array(entries, shape=tuple(arrays["regressor_shape"])),
            arrays["explained"],
            dict(zip(arrays["contrasts"].tolist(), arrays["weights"], strict=True)),
            bool(arrays["dense"]),
        )


def trial_model(
    runs: Sequence[RunDesign],
    trial_regressors: Sequence[sparse.sparray | np.ndarray],
    stimuli: ArrayLike,
    conditions: ArrayLike,
    contrasts: Mapping[str, np.ndarray],
    *,
    dense: bool = False,
) -> TrialModel:
    """Describe the trials that have a stimulus.

    runs: the GLM's own design, with its modulators.
    trial_regressors: for each run, (scans, trials) over the trials of all runs; unmodulated.
    stimuli, conditions: (trials,) labels that mean the same for every participant.
    contrasts: estimable vectors over the runs' regressors. Matrices (F tests) are passed over.
    dense: single trials cannot be estimated, so `dense_residuals` stands for their responses.
    """
    own, shared, to_shared = _kept_bases(runs)
    by_run = [
        sparse.csr_array(block, dtype=float)[np.flatnonzero(run.kept)]
        for block, run in zip(trial_regressors, runs, strict=True)
    ]
    regressors = sparse.vstack(by_run, format="csr")
    stimuli, conditions = np.asarray(stimuli).astype(str), np.asarray(conditions).astype(str)
    if not len(stimuli) == len(conditions) == regressors.shape[1]:
        raise ValueError("Each trial needs one regressor, one stimulus and one condition.")
    on_shared = np.vstack(shared).T @ regressors
    on_own = [basis.T @ block for basis, block in zip(own, by_run, strict=True)]
    weights = {
        name: vector @ to_shared @ on_shared
        for name, vector in contrasts.items()
        if np.ndim(vector) == 1
    }
    explained = np.vstack([*on_own, on_shared])
    return TrialModel(stimuli, conditions, regressors, explained, weights, dense)


def why_too_large(model: TrialModel, voxels: int) -> str | None:
    """Why `dense_residuals` is not stored for so many voxels, or None if it is."""
    if model.rows * voxels <= MAX_STORED_VALUES:
        return None
    return (
        f"Single trials cannot be estimated, and the {model.rows:,} values for each of {voxels:,} "
        f"voxels that stand for them would take {model.rows * voxels / 2**28:.1f} GiB, past the "
        f"limit of {MAX_STORED_VALUES / 2**28:g} GiB a participant: use larger voxels or a smaller "
        "mask."
    )


def dense_residuals(
    model: TrialModel, runs: Sequence[RunDesign], data: Sequence[np.ndarray]
) -> np.ndarray:
    """(model.rows, voxels) float32: the GLM's residuals, or the trials' scores if they are fewer.

    `data` is each run's (scans, voxels), unscaled, and is left as it is. A voxel that cannot be
    scaled to per cent of its mean is NaN.
    """
    own, shared, _ = _kept_bases(runs)
    across_runs = np.vstack(shared)
    scans, trials = model.regressors.shape
    stored = np.empty((model.rows, data[0].shape[1]), dtype=np.float32)
    step = max(_VALUES_IN_A_BLOCK // scans, 1)
    for start in range(0, stored.shape[1], step):
        block = slice(start, start + step)
        scaled = [
            _per_cent(values[np.asarray(run.kept, dtype=bool), block])
            for values, run in zip(data, runs, strict=True)
        ]
        rest = np.vstack([y - basis @ (basis.T @ y) for y, basis in zip(scaled, own, strict=True)])
        rest -= across_runs @ (across_runs.T @ rest)
        stored[:, block] = model.regressors.T @ rest if trials <= scans else rest
    return stored


def _per_cent(values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        means = values.mean(axis=0, dtype=float)
        return values * (100 / np.where(np.isfinite(means) & (means > 0), means, np.nan))


def _kept_bases(runs: Sequence[RunDesign]) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
    kept = [np.asarray(run.kept, dtype=bool) for run in runs]
    bases = Bases.of([run.nuisance for run in runs], [run.regressors for run in runs], kept)
    own, shared = (
        [block[rows] for block, rows in zip(blocks, kept, strict=True)]
        for blocks in (bases.own, bases.shared)
    )
    return own, shared, bases.to_shared
