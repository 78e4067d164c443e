"""The plane of the map: t-SNE of the clusters, their Voronoi cells, and words' true neighbours."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree, Voronoi
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors

WORDS_DRAWN = 4
NEIGHBOURS = 10
PERPLEXITY = 30
_MARGIN = 0.05


@dataclass(frozen=True)
class Layout:
    """Positions in the unit square."""

    centres: np.ndarray  # (clusters, 2)
    positions: np.ndarray  # (words, 2); NaN for the words that are not drawn
    cells: list[np.ndarray]  # the corners of each cluster's cell, in order
    share_in_own_cell: float


def lay_out(coordinates: np.ndarray, clusters: np.ndarray, seed: int) -> Layout:
    """t-SNE of each cluster's centroid and first words, in the space where they were clustered."""
    members = [np.flatnonzero(clusters == cluster) for cluster in range(clusters.max() + 1)]
    drawn = np.concatenate([rows[:WORDS_DRAWN] for rows in members])
    points = np.vstack([[coordinates[rows].mean(axis=0) for rows in members], coordinates[drawn]])
    tsne = TSNE(perplexity=min(PERPLEXITY, (len(points) - 1) / 3), random_state=seed, n_jobs=1)
    plane = tsne.fit_transform(points / points.std()).astype(float)
    plane -= (plane.min(axis=0) + plane.max(axis=0)) / 2
    plane = 0.5 + plane * (0.5 - _MARGIN) / np.abs(plane).max()

    centres, positions = plane[: len(members)], np.full((len(clusters), 2), np.nan)
    positions[drawn] = plane[len(members) :]
    at_home = KDTree(centres).query(positions[drawn])[1] == clusters[drawn]
    return Layout(centres, positions, voronoi_cells(centres), float(at_home.mean()))


def voronoi_cells(centres: np.ndarray) -> list[np.ndarray]:
    """The cells of points inside the unit square. Their mirror images close the outer cells."""
    mirrors = [
        centres * [-1, 1],
        centres * [1, -1],
        [2, 0] + centres * [-1, 1],
        [0, 2] + centres * [1, -1],
    ]
    diagram = Voronoi(np.vstack([centres, *mirrors]))
    cells = []
    for centre, region in zip(centres, diagram.point_region, strict=False):
        corners = diagram.vertices[diagram.regions[region]]
        cells.append(corners[np.argsort(np.arctan2(*(corners - centre).T))])
    return cells


def nearest_words(unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each word's nearest others, and their cosines: both (words, neighbours)."""
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(unit) - 1), algorithm="brute")
    distances, rows = search.fit(unit).kneighbors()
    return rows, 1 - distances**2 / 2
