"""The group level, as a graph: the mask, a node a contrast, the crossed test, regions, report."""

import logging
from collections.abc import Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

from mathsnlp_bids.dataset.outputs import GROUP, check_output_folder, locked, report_path
from mathsnlp_bids.dataset.records import GroupRecord
from mathsnlp_bids.errors import listed
from mathsnlp_bids.files import writing
from mathsnlp_bids.pipeline.graph import Graph, work_folder
from mathsnlp_bids.pipeline.group_crossed import CrossedResult, analyse_crossed
from mathsnlp_bids.pipeline.group_inputs import GroupJob, find_group_jobs
from mathsnlp_bids.pipeline.group_maps import (
    ContrastResult,
    Coverage,
    analyse_contrast,
    group_coverage,
)
from mathsnlp_bids.pipeline.group_report import write_group_report
from mathsnlp_bids.pipeline.group_tables import write_group_record, write_region_tables
from mathsnlp_bids.pipeline.request import Request

log = logging.getLogger(__name__)


def init_group_wf(jobs: list[GroupJob], root: Path, folder: Path) -> Graph:
    graph = Graph("group_wf", folder)
    finished = []
    for number, job in enumerate(jobs):
        mask = graph.add(f"mask_{number}", _start, job)
        nodes = [
            graph.add(f"contrast_{number}_{label}", analyse_contrast, job, label, takes=[mask])
            for label in job.contrasts
        ]
        nodes.append(graph.add(f"crossed_{number}", analyse_crossed, job, folder, takes=[mask]))
        if job.members[0].feature_sets:
            nodes += _encoding_nodes(graph, number, job, mask)
        finished.append(graph.add(f"rois_{number}", _finish, job, takes=[mask, *nodes]))
    graph.add("report", lambda *_: write_group_report(root), takes=finished)
    return graph


def _start(job: GroupJob) -> Coverage:
    log.info("%s: %d participants", job.outputs.analysis.entities(), len(job.members))
    job.outputs.clear()
    return group_coverage(job)


def _encoding_nodes(graph: Graph, number: int, job: GroupJob, mask: object) -> list[object]:
    from mathsnlp_bids.pipeline.group_encoding import (
        analyse_region_scores,
        analyse_score,
        score_labels,
    )

    nodes = [
        graph.add(f"score_{number}_{label}", analyse_score, job, label, takes=[mask])
        for label in score_labels(job)
    ]
    return [
        *nodes,
        graph.add(f"ceiling_{number}", analyse_region_scores, job, graph.folder, takes=[mask]),
    ]


def _finish(job: GroupJob, coverage: Coverage, *parts: ContrastResult | CrossedResult) -> None:
    results, crossed = [part for part in parts if isinstance(part, ContrastResult)], CrossedResult()
    for part in parts:
        if isinstance(part, CrossedResult):
            crossed.region_p |= part.region_p
            crossed.why_not |= part.why_not
    write_region_tables(job, coverage, crossed, results)
    record = write_group_record(job, coverage, crossed, results)
    for warning in record.warnings[len(job.warnings) :]:
        log.warning("model %s: %s", job.model.name, warning)


def _checked_jobs(request: Request) -> list[GroupJob]:
    check_output_folder(request.output_dir, [request.bids_dir, request.derivatives])
    jobs = find_group_jobs(request)
    for warning in dict.fromkeys(warning for job in jobs for warning in job.warnings):
        log.warning("%s", warning)
    return jobs


def _is_up_to_date(job: GroupJob) -> bool:
    record = GroupRecord.finished(job.outputs.record)
    return record is not None and record.fingerprint == job.fingerprint


def run_group_level(request: Request) -> Path:
    root, report = request.output_dir, report_path(request.output_dir, GROUP)
    if not (root / "dataset_description.json").exists():
        # It fails here, before the lock would make a folder.
        _checked_jobs(request)
    check_output_folder(root, [request.bids_dir, request.derivatives])
    with locked(root, GROUP), threadpool_limits(request.cpus):
        # Chosen under the lock, so that no refit comes between the choice and the reading.
        jobs = _checked_jobs(request)
        due = [job for job in jobs if not _is_up_to_date(job)]
        if not due and report.exists() and (root / "logs/CITATION.md").exists():
            log.info("The group's outputs are up to date.")
            return report
        with writing(report):
            report.unlink(missing_ok=True)
        with work_folder(request.work_dir, root) as folder:
            init_group_wf(due, root, folder).run()
    return report


def describe_group_level(request: Request) -> Iterator[str]:
    for job in _checked_jobs(request):
        state = " (up to date)" if _is_up_to_date(job) else ""
        yield f"{job.outputs.analysis.entities()}: {len(job.members)} participants{state}"
        for test in job.tests:
            yield f"  group {test.label}: {test.description}, n = {len(test.cells)}"
        yield f"  contrasts: {listed(job.contrasts, 100)}"
        yield f"  regions: {len(job.regions.names) if job.regions else 'none'}"
