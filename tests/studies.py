"""Tiny synthetic datasets with planted effects, and ways to run the app on them."""

import json
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import stats

from mathsnlp_bids.cli.app import main

SPACE = "MNI152NLin2009cAsym"
SHAPE = (5, 4, 3)
# Voxel (2, 2, 1) is the centre of the maths region L IPS.
AFFINE = nib.affines.from_matvec(np.eye(3) * 8.0, [-69, -59, 49])
MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
SCANS, TR, TRIALS_A_RUN = 90, 2.0, 12
# Per cent signal change: to any sentence everywhere, and to one SD of `size` where x < 2.
SENTENCE_EFFECT, SIZE_EFFECT = 1.0, 0.5

MODEL = """
name = "tiny"
noise = "ols"

[[condition]]
name = "Sentence"
where = { trial_type = "sentence" }
modulators = ["size", "other"]

[contrasts]
listening = "Sentence"
size = "Sentence_size"

[group]
permutations = 0
"""


def write_tsv(path, frame):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(path, sep="\t", index=False, na_rep="n/a")


def read_tsv(path):
    return pd.read_csv(path, sep="\t", keep_default_na=False, na_values="n/a")


def volume(path):
    return nib.load(path).get_fdata()


def write_image(path, values, affine=AFFINE, repetition_time=TR):
    image = nib.Nifti1Image(np.asarray(values, dtype=np.float32), affine)
    image.header.set_zooms((*image.header.get_zooms()[:3], repetition_time)[: image.ndim])
    path.parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(path)


def boxcar_response(times, onsets, durations):
    """(times, trials): SPM's two gamma functions, integrated in closed form."""

    def step(seconds):
        return (stats.gamma.cdf(seconds, 6) - 0.167 * stats.gamma.cdf(seconds, 16)) / 0.833

    since = np.subtract.outer(times, np.asarray(onsets))
    return step(since) - step(since - np.asarray(durations))


@dataclass
class Study:
    root: Path

    @property
    def bids(self):
        return self.root / "bids"

    @property
    def out(self):
        return self.root / "out"

    @property
    def model(self):
        return self.root / "tiny.toml"

    @property
    def features(self):
        return self.bids / "derivatives/stimulus-features/task-read_features.tsv"

    def events(self, sub="01", run=1):
        return self.bids / f"sub-{sub}/func/sub-{sub}_task-read_run-{run:02d}_events.tsv"

    def derived(self, ending, sub="01", run=1):
        folder = self.bids / f"derivatives/fmriprep/sub-{sub}/func"
        return folder / f"sub-{sub}_task-read_run-{run}_{ending}"

    def bold(self, sub="01", run=1):
        return self.derived(f"space-{SPACE}_desc-preproc_bold.nii.gz", sub, run)

    def sidecar(self, sub="01", run=1):
        return self.derived(f"space-{SPACE}_desc-preproc_bold.json", sub, run)

    def mask(self, sub="01", run=1):
        return self.derived(f"space-{SPACE}_desc-brain_mask.nii.gz", sub, run)

    def confounds(self, sub="01", run=1):
        return self.derived("desc-confounds_timeseries.tsv", sub, run)

    def output(self, ending, sub="01", model="tiny"):
        """A participant's file, or with sub=None the group's."""
        start = f"sub-{sub}/func/sub-{sub}_" if sub else "group/"
        return self.out / f"{start}task-read_space-{SPACE}_model-{model}_{ending}"

    def statmap(self, contrast, stat="effect", sub="01", model="tiny"):
        return volume(self.output(f"contrast-{contrast}_stat-{stat}_statmap.nii.gz", sub, model))

    def design(self, sub="01", model="tiny"):
        return read_tsv(self.out / f"sub-{sub}/func/sub-{sub}_task-read_model-{model}_design.tsv")

    def arguments(self, level="participant", *options):
        words = [self.bids, self.out, level, *options]
        words += [] if "--model" in options else ["--model", self.model]
        return [str(word) for word in words]

    def run(self, level="participant", *options):
        """The exit code of the app, run in this process."""
        return main([*self.arguments(level, "--nprocs", 1, *options)])

    def edit_model(self, old, new):
        text = self.model.read_text()
        assert old in text
        self.model.write_text(text.replace(old, new))


def edit_tsv(path, change):
    """`change` alters the table in place, or returns another."""
    frame = read_tsv(path)
    changed = change(frame)
    write_tsv(path, frame if changed is None else changed)


def make_study(root, participants=("01",), runs=2, seed=0, noise=0.3):
    """Raw runs are run-01 and derived ones run-1. Groups alternate: expert, novice."""
    study, rng = Study(Path(root)), np.random.default_rng(seed)
    count = runs * TRIALS_A_RUN
    table = pd.DataFrame(
        {
            "stimulus_id": [f"s{number:02d}" for number in range(count)],
            "text": [f"Synthetic sentence {number}" for number in range(count)],
            "category": np.resize(["algebra", "geometry"], count),
            "size": rng.normal(10, 2, count).round(3),
            "other": rng.normal(size=count).round(3),
        }
    )
    write_tsv(study.features, table)
    study.model.write_text(MODEL)
    description = {"Name": "Synthetic", "BIDSVersion": "1.10.0", "Keywords": ["synthetic"]}
    (study.bids / "dataset_description.json").write_text(json.dumps(description))
    people = {"participant_id": [f"sub-{label}" for label in participants]}
    people["group"] = np.resize(["expert", "novice"], len(participants))
    people["age"] = rng.integers(20, 60, len(participants))
    write_tsv(study.bids / "participants.tsv", pd.DataFrame(people))
    size = ((table["size"] - table["size"].mean()) / table["size"].std()).to_numpy()
    slopes = SIZE_EFFECT * (np.indices(SHAPE)[0] < 2)
    for sub in participants:
        for run, order in enumerate(np.split(rng.permutation(count), runs), start=1):
            onsets = 6 + 13.5 * np.arange(TRIALS_A_RUN) + rng.uniform(0, 3, TRIALS_A_RUN).round(2)
            events = pd.DataFrame({"onset": onsets, "duration": 4.0, "trial_type": "sentence"})
            write_tsv(
                study.events(sub, run), events.assign(stimulus_id=[*table["stimulus_id"][order]])
            )
            responses = boxcar_response(np.arange(SCANS) * TR, onsets, events["duration"])
            signal = SENTENCE_EFFECT * responses.sum(axis=1) + slopes[..., None] * (
                responses @ size[order]
            )
            write_image(study.bold(sub, run), 1000 + 10 * rng.normal(signal, noise))
            write_image(study.mask(sub, run), np.ones(SHAPE))
            study.sidecar(sub, run).write_text(json.dumps({"RepetitionTime": TR}))
            motion = rng.normal(0, 0.002, (SCANS, 6)).round(6)
            write_tsv(study.confounds(sub, run), pd.DataFrame(motion, columns=MOTION))
    return study
