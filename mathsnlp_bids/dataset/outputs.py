"""The output folder: its names, its locks, and its description as a BIDS derivative."""

import errno
import glob
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from mathsnlp_bids.dataset.images import Grid, write_masked
from mathsnlp_bids.dataset.records import Analysis, GroupRecord, ParticipantRecord
from mathsnlp_bids.errors import DataError, UsageError
from mathsnlp_bids.files import (
    PARTIAL_PREFIX,
    check_writable,
    read_json,
    write_json,
    write_text,
    writing,
)
from mathsnlp_bids.version import __version__

PROGRAM = "mathsnlp-bids"
GROUP = "group"
TRIALS = "desc-crossed_trials.npz"
RESIDUALS = "desc-crossed_residuals.nii.gz"

_DESCRIPTION = "description"
_DESCRIPTION_FILE = "dataset_description.json"
# Statistical maps, designs and the model entity are not in the BIDS specification yet.
_IGNORED = "*.html\n*_model-*\ngroup/\ngroup\nlogs/\nlogs\n"

log = logging.getLogger(__name__)


@cache
def library_versions() -> dict[str, str]:
    names = ("nibabel", "nilearn", "nipype", "numpy", "pybids", "scipy", "statsmodels", "himalaya")
    return {name: version(name) for name in names}


@dataclass(frozen=True)
class Outputs:
    """The files of one model, for one participant or for the group."""

    folder: Path
    analysis: Analysis
    owner: str = ""

    @classmethod
    def of_participant(cls, root: Path, participant: str, analysis: Analysis) -> "Outputs":
        session = f"ses-{analysis.session}" if analysis.session else ""
        return cls(root / f"sub-{participant}" / session / "func", analysis, f"sub-{participant}_")

    @classmethod
    def of_group(cls, root: Path, analysis: Analysis) -> "Outputs":
        return cls(root / GROUP, analysis)

    def path(self, ending: str, spatial: bool = True) -> Path:
        return self.folder / f"{self.owner}{self.analysis.entities(spatial)}_{ending}"

    @property
    def record(self) -> Path:
        return self.path("fit.json")

    def statmap(self, contrast: str, stat: str, group: str = "", desc: str = "") -> Path:
        pairs = {"group": group, "contrast": contrast, "stat": stat, "desc": desc}
        return self.path("".join(f"{k}-{v}_" for k, v in pairs.items() if v) + "statmap.nii.gz")

    def clusters(self, contrast: str, group: str) -> Path:
        return self.path(f"group-{group}_contrast-{contrast}_clusters.tsv")

    def responses(self, condition: str, extension: str) -> Path:
        return self.path(f"condition-{condition}_responses{extension}")

    def existing(self) -> list[Path]:
        return sorted(self.folder.glob(glob.escape(self.path("").name) + "*"))

    def clear(self) -> None:
        """Remove the files of an earlier fit, its record first."""
        with writing(self.folder):
            self.record.unlink(missing_ok=True)
            for path in self.existing():
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


@dataclass(frozen=True)
class MapWriter:
    """Writes values of a mask's voxels as images, each with its JSON sidecar."""

    mask: np.ndarray
    grid: Grid
    sidecar: dict[str, Any]

    def write(self, path: Path, values: np.ndarray, **fields: Any) -> None:
        # A p-value of 0 outside the mask would pass every threshold.
        write_masked(path, values, self.mask, self.grid, outside=int("_stat-p_" in path.name))
        write_json(
            path.with_name(path.name.removesuffix(".nii.gz") + ".json"),
            {
                **fields,
                **self.sidecar,
                "SoftwareVersions": {PROGRAM: __version__, **library_versions()},
            },
        )


def report_path(root: Path, owner: str) -> Path:
    return root / f"{owner}.html"


def participant_records(root: Path, participant: str = "*") -> list[ParticipantRecord]:
    """Those whose outputs are finished."""
    patterns = (f"sub-{participant}/{session}func/sub-*_fit.json" for session in ("", "ses-*/"))
    paths = sorted(path for pattern in patterns for path in root.glob(pattern))
    return [record for path in paths if (record := ParticipantRecord.finished(path))]


def group_records(root: Path) -> list[GroupRecord]:
    paths = sorted(root.glob(f"{GROUP}/[!.]*_fit.json"))
    return [record for path in paths if (record := GroupRecord.finished(path))]


def check_output_folder(root: Path, inputs: list[Path]) -> None:
    """Refuse, before any work, a folder that is another dataset's or that cannot be written."""
    description = root / _DESCRIPTION_FILE
    try:
        makers = read_json(description).get("GeneratedBy") if description.exists() else PROGRAM
    except DataError:
        makers = None
    if any(root.resolve() == folder.resolve() for folder in inputs) or PROGRAM not in str(makers):
        raise UsageError(
            f"{root}: this folder holds another dataset, which is only read. Write to a folder of "
            "its own, such as BIDS_DIR/derivatives/mathsnlp."
        )
    check_writable(root)


def describe_outputs(root: Path, links: dict[str, Path], synthetic: bool) -> None:
    path = root / _DESCRIPTION_FILE
    with locked(root, _DESCRIPTION):
        earlier = read_json(path) if path.exists() else {}
        description = earlier | {
            "Name": f"{PROGRAM} results" + (" on synthetic data" if synthetic else ""),
            "BIDSVersion": "1.10.0",
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": PROGRAM, "Version": __version__}],
            "DatasetLinks": earlier.get("DatasetLinks", {})
            | {name: folder.as_uri() for name, folder in links.items()},
            **({"Keywords": ["synthetic"]} if synthetic else {}),
        }
        if description != earlier:
            write_json(path, description)
        if not (root / ".bidsignore").exists():
            write_text(root / ".bidsignore", _IGNORED)


@contextmanager
def locked(root: Path, name: str) -> Iterator[None]:
    """Keep other jobs off one part of the outputs. The system frees a killed job's lock."""
    path = root / ".locks" / name
    lock = filelock.FileLock(path, fallback_to_soft=False)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=2)
        except filelock.Timeout:
            log.warning("Waiting for another job that is writing %s in %s", name, root)
            lock.acquire()
        except OSError as fault:
            # Some cluster file systems have no locks; writes there are still atomic.
            if fault.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
    try:
        _remove_partial_files(root, name)
        yield
    finally:
        lock.release()


def _remove_partial_files(root: Path, name: str) -> None:
    """What a job that was killed while it held this lock had begun to write."""
    if name == _DESCRIPTION:
        patterns = [f"{PARTIAL_PREFIX}*-{end}" for end in (_DESCRIPTION_FILE, ".bidsignore")]
    else:
        folders = [f"{name}/**", *(["logs"] if name == GROUP else [])]
        patterns = [f"{PARTIAL_PREFIX}*-{name}.html", *(f"{f}/{PARTIAL_PREFIX}*" for f in folders)]
    for path in [path for pattern in patterns for path in root.glob(pattern)]:
        with writing(path):
            path.unlink(missing_ok=True)
