"""Which participants' outputs a group analysis takes, and whether they belong together."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mathsnlp_bids.dataset.filters import Space, choose_space, passes, same_label
from mathsnlp_bids.dataset.index import participant_folders
from mathsnlp_bids.dataset.model_files import RequestedModel
from mathsnlp_bids.dataset.outputs import Outputs, participant_records
from mathsnlp_bids.dataset.participants import read_participants
from mathsnlp_bids.dataset.records import Analysis, ContrastRecord, ParticipantRecord
from mathsnlp_bids.dataset.rois import Regions, maths_regions, read_regions
from mathsnlp_bids.dataset.stimuli import read_stimuli, stimuli_digest, stimulus_files
from mathsnlp_bids.errors import DataError, MissingInputError, NothingSelectedError, listed
from mathsnlp_bids.model.groups import GroupTest, plan_group_tests
from mathsnlp_bids.model.names import find_name, spelling
from mathsnlp_bids.pipeline.fingerprints import file_digest, fingerprint
from mathsnlp_bids.pipeline.request import Request

_REMEDY = "Run the participant level again for them."


@dataclass(frozen=True)
class GroupJob:
    """`contrasts` holds the t contrasts that any member has."""

    request: Request
    model: RequestedModel
    outputs: Outputs
    members: list[ParticipantRecord]
    levels: dict[str, str]
    absent: dict[str, str]
    tests: list[GroupTest]
    contrasts: dict[str, ContrastRecord]
    regions: Regions | None
    warnings: list[str]
    fingerprint: str

    @property
    def labels(self) -> list[str]:
        return [member.participant for member in self.members]

    def outputs_of(self, member: ParticipantRecord) -> Outputs:
        return Outputs.of_participant(self.request.output_dir, member.participant, member.analysis)


def own_label(member: ParticipantRecord, contrast: str) -> str | None:
    """A member's spelling of a contrast: events files may differ in letter case."""
    return find_name(contrast, member.contrasts)


def find_group_jobs(request: Request) -> list[GroupJob]:
    records = participant_records(request.output_dir)
    regions = read_regions(request.rois) if request.rois else None
    jobs = []
    for model in request.models:
        own = [record for record in records if record.analysis.model == model.name]
        if not own:
            others = sorted({record.analysis.model for record in records})
            hint = f"pass the same --model here; there is {listed(others)}" if others else "run it"
            raise MissingInputError(
                f"{request.output_dir}: the participant level has finished no output of the model "
                f"'{model.name}'. First {hint}."
            )
        for analysis, members in _analyses(request, own).items():
            _check_alike(request, model, analysis, members)
            jobs.append(_job(request, model, analysis, members, regions))
    return jobs


def _analyses(
    request: Request, records: list[ParticipantRecord]
) -> dict[Analysis, list[ParticipantRecord]]:
    def is_selected(record: ParticipantRecord) -> bool:
        analysis, sessions = record.analysis, request.sessions
        entities = {"task": analysis.task, "space": analysis.space, "res": analysis.resolution}
        filters = [{k: v for k, v in query.items() if k in entities} for query in request.filters]
        return (
            all(passes(entities, query) for query in filters)
            and (not request.participants or record.participant in request.participants)
            and (len(sessions) != 1 or same_label(sessions[0], analysis.session))
            and (len(sessions) < 2 or analysis.session is None)
        )

    selected = [record for record in records if is_selected(record)]
    if not selected:
        raise NothingSelectedError(
            f"{request.output_dir}: the labels and filters select none of the participants' "
            f"outputs, which are {listed(dict.fromkeys(r.analysis.entities() for r in records))}."
        )
    spaces: dict[str, Space] = {}
    analyses: dict[Analysis, list[ParticipantRecord]] = {}
    for record in selected:
        if (task := record.analysis.task) not in spaces:
            present = [r.analysis.in_space for r in selected if r.analysis.task == task]
            spaces[task] = choose_space(
                present, request.space, f"{request.output_dir}, task {task}"
            )
        if record.analysis.in_space == spaces[task]:
            analyses.setdefault(record.analysis, []).append(record)
    return analyses


def _check_alike(
    request: Request, model: RequestedModel, analysis: Analysis, members: list[ParticipantRecord]
) -> None:
    def refuse(odd: list[ParticipantRecord], cause: str, remedy: str = _REMEDY) -> None:
        if odd:
            names = listed(f"sub-{member.participant}" for member in odd)
            raise DataError(
                f"{request.output_dir}, {analysis.entities()}: {names} {cause}. {remedy}"
            )

    odd = [member for member in members if member.settings != model.settings]
    keys = _differing_keys(model.settings, odd[0].settings) if odd else ""
    refuse(odd, f"had other first-level settings ({keys}) than {model.source} has now")

    digest = Counter(member.features_digest for member in members).most_common(1)[0][0]
    refuse([m for m in members if m.features_digest != digest], "had other features than the rest")
    tables = stimulus_files(request.bids_dir, request.features, analysis.task)
    is_same_source = request.features or _names(tables) == set(members[0].feature_files)
    if is_same_source and stimuli_digest(read_stimuli(tables)) != digest:
        refuse(members, f"had other features than {listed(tables)} holds now")

    events = {name: file_digest(request.bids_dir / name) for m in members for name in m.events}
    stale = [m for m in members if any(events[n] not in (None, d) for n, d in m.events.items())]
    refuse(stale, "had other events than the dataset holds now")

    grid = members[0].grid
    if odd := [member for member in members if not member.grid.matches(grid)]:
        refuse(
            odd,
            f"had another grid ({odd[0].grid}) than sub-{members[0].participant} ({grid})",
            "Use a template space, at one resolution for everyone.",
        )
    if len(members) < 2:
        raise DataError(
            f"{request.output_dir}, {analysis.entities()}: a group needs at least 2 participants, "
            f"and only sub-{members[0].participant} has finished outputs."
        )


def _names(paths: list[Path]) -> set[str]:
    return {path.name for path in paths}


def _differing_keys(first: dict[str, Any], second: dict[str, Any]) -> str:
    return listed(key for key in first | second if first.get(key) != second.get(key))


def _job(
    request: Request,
    model: RequestedModel,
    analysis: Analysis,
    members: list[ParticipantRecord],
    regions: Regions | None,
) -> GroupJob:
    labels = [member.participant for member in members]
    table = read_participants(request.bids_dir)
    tests, warnings = plan_group_tests(model.group, model.source, table, labels)
    known = {*table.rows.index, *participant_folders(request.bids_dir), *request.participants}
    wanted = set(request.participants) or known | participant_folders(request.output_dir)
    absent = {
        label: "no finished outputs" if label in wanted else "not among --participant-label"
        for label in sorted((known | wanted) - set(labels))
    }
    if unfinished := [f"sub-{label}" for label in absent if label in wanted]:
        warnings.insert(0, f"No finished outputs for {listed(unfinished, 30)}: not included.")
    if analysis.space in (None, "T1w", "anat"):
        warnings.append(
            f"The space is {analysis.in_space}, not a template: a voxel may not be the same place "
            "in each brain."
        )
    contrasts: dict[str, ContrastRecord] = {}
    for member in members:
        for label, contrast in member.contrasts.items():
            if contrast.test == "t":
                contrasts.setdefault(find_name(label, contrasts) or label, contrast)
    if not contrasts and not members[0].feature_sets:
        raise DataError(
            f"{model.source}: no participant has an estimable t contrast, and F tests are for "
            "participants only. Add a t contrast; the participants' reports say what was skipped."
        )
    if regions is None and analysis.in_space.is_mni:
        regions = maths_regions()
    column = find_name(model.group.by or "", table.rows.columns)
    levels = {label: spelling(table.rows[column].get(label)) if column else "" for label in labels}
    digest = fingerprint(
        [member.fingerprint for member in members],
        model.text,
        absent,
        warnings,
        [(t.label, t.cells.to_json(), t.covariates.to_json(double_precision=15)) for t in tests],
        regions and (regions.description, regions.names, file_digest(request.rois)),
        request.seed,
    )
    outputs = Outputs.of_group(request.output_dir, analysis)
    return GroupJob(
        request,
        model,
        outputs,
        members,
        levels,
        absent,
        tests,
        contrasts,
        regions,
        warnings,
        digest,
    )
