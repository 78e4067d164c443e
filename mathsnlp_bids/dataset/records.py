"""The *_fit.json files, written last: what was fitted, from what, and into which files."""

from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from mathsnlp_bids.dataset.filters import Space
from mathsnlp_bids.dataset.images import Grid
from mathsnlp_bids.errors import DataError
from mathsnlp_bids.files import read_json, write_json
from mathsnlp_bids.version import __version__

FORMAT_VERSION = 1


class Analysis(BaseModel, frozen=True):
    """What the outputs of one model share in their names."""

    session: str | None
    task: str
    space: str | None
    resolution: str | None
    model: str

    @property
    def in_space(self) -> Space:
        return Space(self.space, self.resolution)

    def entities(self, spatial: bool = True) -> str:
        pairs = {"ses": self.session, "task": self.task}
        pairs |= {"space": self.space, "res": self.resolution} if spatial else {}
        return "_".join(f"{k}-{v}" for k, v in (pairs | {"model": self.model}).items() if v)


class Record(BaseModel):
    """`files` gives the size of each output, by its name in the record's folder."""

    format_version: int = FORMAT_VERSION
    version: str = __version__
    libraries: dict[str, str]
    fingerprint: str
    analysis: Analysis
    synthetic: bool
    model_text: str
    shape: list[int]
    affine: list[list[float]]
    voxels: int
    warnings: list[str]
    files: dict[str, int] = {}

    @property
    def grid(self) -> Grid:
        return Grid(tuple(self.shape), np.array(self.affine))

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json"))

    @classmethod
    def finished(cls, path: Path) -> Self | None:
        """The record, if it and every file that it lists are there, whole."""
        try:
            content = read_json(path) if path.exists() else {}
        except DataError:
            return None
        if content.get("format_version", 0) > FORMAT_VERSION:
            raise DataError(f"{path}: a later mathsnlp-bids wrote it. Upgrade to read it.")
        try:
            record = cls.model_validate(content)
            sizes = {name: (path.parent / name).stat().st_size for name in record.files}
        except (ValidationError, OSError):
            return None
        return record if sizes == record.files else None


class RunRecord(BaseModel):
    name: str
    scans: int
    repetition_time: float
    start_time: float
    left_out: list[int]
    displacement: list[float]


class RegressorRecord(BaseModel):
    """`inflation` is None where it is infinite."""

    name: str
    condition: str
    column: str | None
    trials: int
    missing: int
    inflation: float | None


class ContrastRecord(BaseModel):
    expression: str
    test: Literal["t", "F"]
    unit: str
    weights: list[dict[str, float]]


class ParticipantRecord(Record):
    """`events` gives a digest of each events file, by its path in the dataset."""

    participant: str
    settings: dict[str, Any]
    feature_files: list[str]
    features_digest: str | None
    events: dict[str, str]
    runs: list[RunRecord]
    regressors: list[RegressorRecord]
    correlations: list[list[float]]
    variance_shares: dict[str, float]
    word_coverage: dict[str, list[float]]
    contrasts: dict[str, ContrastRecord]
    skipped: dict[str, str]
    degrees_of_freedom: int
    responses: list[str] = []
    why_no_responses: str | None = None
    crossed: list[str] = []
    why_not_crossed: str | None = None
    feature_sets: list[str] = []


class TestRecord(BaseModel):
    """One contrast in one group. `why_not` is set, and nothing else, where it was not tested."""

    group: str
    contrast: str
    participants: int
    why_not: str | None = None
    permutations: int = 0
    exact: bool = False
    crossed: bool = False
    why_not_crossed: str | None = None


class GroupMembers(BaseModel):
    label: str
    description: str
    members: list[str]


class GroupRecord(Record):
    """`members` gives each participant's value of the group's `by`; `absent`, why not included."""

    seed: int
    members: dict[str, str]
    absent: dict[str, str]
    groups: list[GroupMembers]
    contrasts: dict[str, ContrastRecord]
    regressors: list[RegressorRecord]
    scores: dict[str, str]
    tests: list[TestRecord]
    regions: str | None
    runs: list[int]
    variance_shares: dict[str, float]
