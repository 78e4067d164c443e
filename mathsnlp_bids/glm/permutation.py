"""Family-wise p-values of voxels and clusters, from the largest statistic of rearranged data."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import special

from mathsnlp_bids.glm.clusters import face_neighbours, label_clusters
from mathsnlp_bids.glm.group import group_test
from mathsnlp_bids.glm.group_fit import ROUNDING, GroupDesign, fit_group, ratio, voxel_blocks
from mathsnlp_bids.glm.permuted_fit import WIDTH, permuted_t, shrinkage_table
from mathsnlp_bids.glm.rearrangements import flips_signs, rearrangements
from mathsnlp_bids.glm.tfce import tfce_scores

BATCH = 32
# Rearrangements that tie with the data must count against it, whatever the rounding.
TIE = 1 - 1e-5


@dataclass(frozen=True)
class PermutationResult:
    """Each p is (voxels,), covers both tails, and is 1 where the voxel was not tested."""

    p_fwe: np.ndarray
    p_cluster: np.ndarray  # by extent; 1 outside clusters
    p_mass: np.ndarray
    p_tfce: np.ndarray | None
    permutations: int
    exact: bool  # every distinct rearrangement was used

    @property
    def smallest_p(self) -> float:
        """No p can be lower: above 0.05, the sample is too small for anything to be found."""
        return 1 / (self.permutations + (not self.exact))


@dataclass(frozen=True)
class _Residuals:
    """The null model's residuals as `permuted_t` takes them; `voxels` says where each belongs."""

    values: np.ndarray
    present: np.ndarray
    complete_blocks: int
    voxels: np.ndarray


def permutation_test(
    effects: np.ndarray,
    design: GroupDesign,
    mask: np.ndarray,
    *,
    threshold: float,
    permutations: int,
    tfce: bool,
    seed: int,
    threads: int,
    advance: Callable[[float], None] | None = None,
) -> PermutationResult:
    """Correct `group_test(effects, design)`, whose voxels are those of `volume[mask]`.

    Clusters are those of `label_clusters` at `threshold`. The amounts given to `advance` add up to
    `permutations`, even where fewer are needed.
    """
    if effects.shape[1] != np.count_nonzero(mask):
        raise ValueError(f"{effects.shape[1]} voxels for a mask of {np.count_nonzero(mask)}")
    advance = advance or (lambda amount: None)
    maps = group_test(effects, design)
    if not maps.tested.any() or permutations < 1:
        advance(permutations)
        p = np.ones((4, effects.shape[1]))
        return PermutationResult(p[0], p[1], p[2], p[3] if tfce else None, 0, exact=False)

    moves = not flips_signs(design)
    # A voxel that only other labels make testable belongs to the family all the same.
    data = _null_residuals(effects, design, maps.n, maps.n > 2 if moves else maps.tested)
    plan, x = rearrangements(design, permutations, seed), design.matrix()
    cells = np.array(design.cells, dtype=np.int64)
    weights = np.asarray(design.weights, dtype=float) / np.abs(design.weights).max()
    full_dof = max(len(x) - int(np.linalg.matrix_rank(x, rtol=ROUNDING)), 1)
    table, height = shrinkage_table(full_dof), float(-special.stdtrit(full_dof, threshold))
    neighbours = face_neighbours(mask, data.voxels)
    own = threading.local()

    def t_maps(rows: slice, floor: float) -> np.ndarray:
        if not hasattr(own, "buffer"):
            own.buffer = np.empty((BATCH, len(data.values), WIDTH), dtype=np.float32)
        orders, signs = plan.orders[rows], plan.signs[rows]
        out = own.buffer[: len(orders)]
        blocks = data.values, data.present, data.complete_blocks
        permuted_t(*blocks, x, cells, weights, orders, signs, moves, table, full_dof, floor, out)
        return out.reshape(len(out), -1)

    def maxima(start: int) -> np.ndarray:
        t = t_maps(slice(start, start + BATCH), 0.0 if tfce else height)
        enhanced = [tfce_scores(row, neighbours).max() if tfce else 0 for row in t]
        return np.column_stack([_largest(t, neighbours, height), enhanced])

    def in_place(values: np.ndarray) -> np.ndarray:
        placed = np.zeros(effects.shape[1])
        placed[data.voxels] = np.abs(values[: len(data.voxels)])
        return placed * maps.tested

    observed = t_maps(slice(0, 1), 0.0)[0]
    others = len(plan.orders) - 1
    batches = []
    with ThreadPoolExecutor(threads) as pool:
        for batch in pool.map(maxima, range(1, others + 1, BATCH)):
            batches.append(batch)
            advance(len(batch) * permutations / others)
    peaks, extents, masses, enhanced = np.vstack(batches).T

    t, labels = in_place(observed), label_clusters(maps.z, mask, threshold)
    extent = np.bincount(labels, labels > 0)
    mass = np.bincount(labels, (labels > 0) * np.maximum(t - height, 0))
    return PermutationResult(
        p_fwe=_p(t * TIE, peaks),
        p_cluster=_p(extent, extents)[labels],
        p_mass=_p(mass * TIE, masses)[labels],
        p_tfce=_p(in_place(tfce_scores(observed, neighbours)) * TIE, enhanced) if tfce else None,
        permutations=others + plan.exact,
        exact=plan.exact,
    )


def _p(observed: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of rearrangements that reach each value, the data as it is among them."""
    return 1 - np.searchsorted(np.sort(others), observed) / (len(others) + 1)


def _null_residuals(
    effects: np.ndarray, design: GroupDesign, counts: np.ndarray, wanted: np.ndarray
) -> _Residuals:
    n = len(effects)
    complete = np.flatnonzero(wanted & (counts == n))
    voxels = np.concatenate([complete, np.flatnonzero(wanted & (counts < n))])
    # At least one spare voxel stays at 0, and stands for every neighbour outside the mask.
    blocks = len(voxels) // WIDTH + 1
    values = np.zeros((blocks, n, WIDTH), dtype=np.float32)
    present = np.ones((blocks, n, WIDTH), dtype=np.uint8)
    for part in voxel_blocks(n * WIDTH, blocks):
        chosen = effects[:, voxels[part.start * WIDTH : part.stop * WIDTH]]
        shape = len(values[part]), WIDTH, n
        padded = np.zeros((n, shape[0] * WIDTH))
        padded[:, : chosen.shape[1]] = chosen
        fit = fit_group(padded, design)
        residuals = fit.null_residuals()
        norm = np.linalg.norm(residuals, axis=0)
        varies = norm > ROUNDING * np.linalg.norm(np.where(fit.present, padded, 0), axis=0)
        values[part] = ratio(residuals, norm * varies).T.reshape(shape).swapaxes(1, 2)
        present[part] = fit.present.T.reshape(shape).swapaxes(1, 2)
    complete_blocks = blocks if len(complete) == len(voxels) else len(complete) // WIDTH
    return _Residuals(values, present, complete_blocks, voxels)


@njit(cache=True, nogil=True)
def _largest(maps: np.ndarray, neighbours: np.ndarray, height: float) -> np.ndarray:
    """(maps, 3): each map's largest |t|, cluster extent and cluster mass. Erases the clusters."""
    largest = np.zeros((len(maps), 3))
    queue = np.zeros(len(neighbours), np.int32)
    for r in range(len(maps)):
        t, peak, low = maps[r], 0.0, np.float32(0)
        for start in range(len(neighbours)):
            if abs(t[start]) <= low:
                continue
            peak = max(peak, abs(t[start]))
            low = np.float32(min(peak, height))
            if abs(t[start]) <= height:
                continue
            sign, mass = 1.0 if t[start] > 0 else -1.0, abs(t[start]) - height
            queue[0], t[start] = start, 0
            done, extent = 0, 1
            while done < extent:
                for face in range(6):
                    other = neighbours[queue[done], face]
                    value = sign * t[other]
                    if value > height:
                        peak, mass = max(peak, value), mass + value - height
                        queue[extent], t[other] = other, 0
                        extent += 1
                done += 1
            largest[r, 1] = max(largest[r, 1], extent)
            largest[r, 2] = max(largest[r, 2], mass)
        largest[r, 0] = peak
    return largest
