"""The crossed test on real recordings: shuffled features, and features planted in them.

The data are those of Brennan, Stabler, Van Wagenen, Luh and Hale (2016), under MATHSNLP_TEST_DATA.
"""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from nilearn.glm.first_level import compute_regressor
from nilearn.signal import create_cosine_drift
from scipy import sparse

from benchmarks.crossed_studies import significant
from mathsnlp_bids.glm.crossed import crossed_tests
from mathsnlp_bids.glm.crossed_trials import dense_residuals, trial_model
from mathsnlp_bids.glm.first_level import RunDesign, fit_first_level
from mathsnlp_bids.glm.group import GroupDesign, GroupMaps, group_test
from mathsnlp_bids.tables import read_table

SCAN_TIMES = 2.0 * np.arange(362)
PLANTED = (0, 0.2, 0.4)


@dataclass(frozen=True)
class Alice:
    words: sparse.csr_array  # (scans, words)
    frequency: np.ndarray
    surprisal: np.ndarray
    recordings: list[np.ndarray]
    nuisance: list[np.ndarray]


def read_alice(folder: Path) -> Alice:
    events = read_table(folder / "task-alice_events.tsv").typed()
    features = read_table(folder / "derivatives/stimulus-features/task-alice_features.tsv").typed()
    features = features.set_index("stimulus_id").loc[events["stimulus_id"]]
    # Words too far apart to overlap are convolved together, and cut apart.
    words = np.zeros((len(SCAN_TIMES), len(events)))
    for first in range(200):
        onsets, durations = events[["onset", "duration"]].to_numpy()[first::200].T
        boxcars = np.array([onsets, durations, np.ones(len(onsets))])
        delay = SCAN_TIMES[:, None] - onsets
        near = (delay > -1) & (delay < 36)
        assert near.sum(axis=1).max() == 1
        words[:, first::200] = compute_regressor(boxcars, "spm", SCAN_TIMES)[0] * near
    drifts = create_cosine_drift(1 / 128, SCAN_TIMES)
    recordings, nuisance = [], []
    for func in sorted(folder.glob("derivatives/fmriprep/sub-*/func")):
        values = nib.load(next(func.glob("*_bold.nii.gz"))).get_fdata(dtype=np.float32)
        if values.any():
            recordings.append(np.ascontiguousarray(values.reshape(-1, len(SCAN_TIMES)).T))
            motion = read_table(next(func.glob("*_timeseries.tsv"))).typed().to_numpy()
            nuisance.append(np.hstack([drifts, motion]))
    standard = features[["log_frequency", "cfg_surprisal"]].apply(
        lambda x: (x - x.mean()) / x.std()
    )
    return Alice(sparse.csr_array(words), *standard.to_numpy().T, recordings, nuisance)


def both_tests(
    alice: Alice, feature: np.ndarray, noises: tuple[str, ...] = ("ols",)
) -> dict[str, tuple[GroupMaps, GroupMaps]]:
    """The usual and the crossed test of `feature`, for each region at each size of PLANTED."""
    count = len(feature)
    regressors = alice.words @ np.column_stack(
        [np.ones(count), alice.frequency, alice.surprisal, feature]
    )
    contrast = np.array([0.0, 0, 0, 1])
    models, stored, effects = [], [], {noise: [] for noise in noises}
    for recording, nuisance in zip(alice.recordings, alice.nuisance, strict=True):
        planted = np.outer(regressors[:, -1], recording.mean(axis=0) / 100)
        data = [np.hstack([recording + size * planted for size in PLANTED]).astype(np.float32)]
        runs = [RunDesign(regressors, nuisance, np.ones(len(SCAN_TIMES), dtype=bool))]
        contrasts = dict.fromkeys(noises, contrast)
        models.append(
            trial_model(runs, [alice.words], range(count), ["words"] * count, contrasts, dense=True)
        )
        stored.append(dense_residuals(models[-1], runs, data))
        for noise in noises:
            effects[noise].append(
                fit_first_level(runs, data, contrasts, noise).contrasts[noise].effect
            )
    n = len(models)
    design = GroupDesign(np.zeros(n, dtype=int), np.ones(1), np.empty((n, 0)))
    maps = {noise: np.array(rows) for noise, rows in effects.items()}
    crossed = dict(crossed_tests(models, stored, maps, {"all": (np.arange(n), design)}))
    return {noise: (group_test(maps[noise], design), crossed["all", noise]) for noise in noises}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shuffles", type=int, default=200)
    parser.add_argument("--noise", nargs="+", default=["ols", "arma"])
    options = parser.parse_args()
    alice = read_alice(Path(os.environ["MATHSNLP_TEST_DATA"]) / "alice")
    rng = np.random.default_rng(0)
    results = [
        both_tests(alice, rng.permutation(alice.surprisal), tuple(options.noise))
        for _ in range(options.shuffles)
    ]
    print("| Noise | Planted, % a SD | Crossed (usual) at 0.05, % | At 0.001, % |")
    for noise in options.noise:
        found = [
            [[significant(maps, level) for maps in result[noise][::-1]] for level in (0.05, 0.001)]
            for result in results
        ]
        rates = 100 * np.mean(found, axis=0).reshape(2, 2, len(PLANTED), -1).mean(axis=3)
        for column, size in enumerate(PLANTED):
            cells = " | ".join("{:.1f} ({:.1f})".format(*pair) for pair in rates[:, :, column])
            print(f"| `{noise}` | {size} | {cells} |")


if __name__ == "__main__":
    main()
