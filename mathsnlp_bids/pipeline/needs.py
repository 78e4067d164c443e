"""How much memory a participant's fit takes."""

import math

import numpy as np

from mathsnlp_bids.dataset.images import load_image, read_volume
from mathsnlp_bids.errors import MathsnlpError
from mathsnlp_bids.pipeline.jobs import Job, Plan

_PROGRAM_MB = 450
_BYTES_A_CONTRAST = 80


def brain_voxels(job: Job) -> int:
    """In the first run's mask, or else half of its grid."""
    first = job.recording.runs[0]
    try:
        if first.mask:
            return int(np.count_nonzero(read_volume(first.mask)))
    except MathsnlpError:
        # The fit reports it, for this participant alone.
        pass
    return math.prod(load_image(first.bold).shape[:3]) // 2


def memory_needed_mb(job: Job, plans: list[Plan]) -> float:
    """The masked scans, and the maps and trial responses of the largest model."""
    scans = sum(run.scans for run in plans[0].design.runs)
    results = max(
        _BYTES_A_CONTRAST * len(plan.design.contrasts.estimable)
        + 4 * min(len(plan.design.trials), scans)
        for plan in plans
    )
    return _PROGRAM_MB + brain_voxels(job) * (4 * scans + results) / 2**20
