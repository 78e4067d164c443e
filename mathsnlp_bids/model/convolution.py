"""The expected response to each trial, at the times of a run's scans."""

import heapq
import warnings
from functools import lru_cache

import numpy as np
from scipy import sparse

from mathsnlp_bids.model.inputs import Run

_OVERSAMPLING = 50
# nilearn's response functions last 32 s; the rest is a margin for its time grid.
_RESPONSE_SECONDS = 36.0


def trial_responses(
    run: Run, onsets: np.ndarray, durations: np.ndarray, hrf: str
) -> sparse.csc_array:
    """A column a trial, (scans, trials). A regressor is this times the trials' heights."""
    return _convolve(tuple(run.times), tuple(onsets), tuple(durations), hrf)


# Models, and often participants, share their timing.
@lru_cache(maxsize=32)
def _convolve(
    scan_times: tuple[float, ...], starts: tuple[float, ...], lengths: tuple[float, ...], hrf: str
) -> sparse.csc_array:
    from nilearn.glm.first_level import compute_regressor

    times, onsets, durations = np.array(scan_times), np.array(starts), np.array(lengths)
    step = times[1] - times[0]
    # An impulse fills one step of the oversampled grid; this height gives it the area of 1 s.
    heights = np.where(durations == 0, _OVERSAMPLING / step, 1.0)
    first = np.searchsorted(times, onsets - step)
    last = np.searchsorted(times, onsets + durations + _RESPONSE_SECONDS + step)
    columns = [np.empty(0)] * len(onsets)
    for batch in _batches_without_overlap(first, last):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some stimulus onsets are earlier")
            boxcars = np.array([onsets[batch], durations[batch], heights[batch]])
            signal = compute_regressor(boxcars, hrf, times, oversampling=_OVERSAMPLING)[0][:, 0]
        for trial in batch:
            columns[trial] = signal[first[trial] : last[trial]]
    rows = [np.arange(start, stop) for start, stop in zip(first, last, strict=True)]
    return sparse.csc_array(
        (
            np.concatenate([np.empty(0), *columns]),
            np.concatenate([np.empty(0, int), *rows]),
            np.concatenate([[0], np.cumsum(last - first)]),
        ),
        shape=(len(times), len(onsets)),
    )


def _batches_without_overlap(first: np.ndarray, last: np.ndarray) -> list[list[int]]:
    """Trials whose responses never meet are convolved in one call, and cut apart afterwards."""
    batches: list[list[int]] = []
    free_from: list[tuple[int, int]] = []
    for trial in np.argsort(first, kind="stable"):
        if first[trial] == last[trial]:
            continue
        if free_from and free_from[0][0] <= first[trial]:
            batch = heapq.heappop(free_from)[1]
        else:
            batch = len(batches)
            batches.append([])
        batches[batch].append(int(trial))
        heapq.heappush(free_from, (int(last[trial]), batch))
    return batches
