"""Clusters of a map. Voxels touch by their faces, as in nilearn, and signs are kept apart."""

import numpy as np
from scipy import ndimage, special


def label_clusters(z: np.ndarray, mask: np.ndarray, threshold: float) -> np.ndarray:
    """Number the clusters of voxels beyond p = `threshold` in either tail; 0 is outside them.

    `z` and the result are (voxels,), in the order of `volume[mask]`. Positive clusters come first.
    """
    height = -special.ndtri(threshold)
    labels = np.zeros(len(z), dtype=np.int32)
    volume = np.zeros(mask.shape, dtype=bool)
    for beyond in (z > height, z < -height):
        volume[mask] = beyond
        labels[beyond] = ndimage.label(volume)[0][volume] + labels.max(initial=0)
    return labels


def face_neighbours(mask: np.ndarray, order: np.ndarray) -> np.ndarray:
    """(len(order), 6): each listed voxel's neighbours, as positions in `order`.

    `order` lists voxels of `volume[mask]`. A neighbour that is not listed is `len(order)`.
    """
    padded = np.pad(mask, 1)
    places = np.flatnonzero(padded)[order]
    position = np.full(padded.size, len(order), dtype=np.int32)
    position[places] = np.arange(len(order))
    _, rows, columns = padded.shape
    steps = np.array([-1, 1, -columns, columns, -rows * columns, rows * columns])
    return position[places[:, None] + steps]
