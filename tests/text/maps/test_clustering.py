import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from mathsnlp_bids.text.maps import spectral
from mathsnlp_bids.text.maps.components import principal_components
from mathsnlp_bids.text.maps.hierarchy import ward_tree
from mathsnlp_bids.text.maps.layout import nearest_words, voronoi_cells
from mathsnlp_bids.text.maps.trust import best_overlaps


def planted(n_words, n_clusters, n_dimensions, noise):
    rng, labels = np.random.default_rng(0), np.arange(n_words) % n_clusters
    centres = rng.normal(size=(n_clusters, n_dimensions))
    return normalize(centres[labels] + rng.normal(0, noise, (n_words, n_dimensions))), labels


def as_the_appendix_says(unit):
    similarity = (unit @ unit.T + 1) / 2
    np.fill_diagonal(similarity, 0)
    values, vectors = np.linalg.eig(similarity / similarity.sum(axis=1, keepdims=True))
    order = np.argsort(-abs(values))[: unit.shape[1]]
    totals = np.cumsum(values[order].real) / values[order].real.sum()
    return vectors[:, order[: np.flatnonzero(totals >= 0.99)[0] + 1]].real


@pytest.mark.parametrize("dense_up_to", [0, 1000])
@pytest.mark.parametrize("noise", [0.1, 2])
def test_both_solvers_follow_the_appendix(monkeypatch, dense_up_to, noise):
    monkeypatch.setattr(spectral, "_MOST_WORDS_SOLVED_DENSELY", dense_up_to)
    unit, _ = planted(320, 6, 16, noise)
    found, expected = spectral.spectral_embedding(unit), as_the_appendix_says(unit)
    assert not found.ignores_negative
    signs = np.sign((found.coordinates * expected).sum(axis=0))
    np.testing.assert_allclose(found.coordinates * signs, expected, atol=1e-6)


@pytest.mark.parametrize(
    "case",
    [
        (1000, 100, 50, 0.4),
        (600, 10, 50, 0.7),
        (200, 5, 50, 0.5),
        (30, 3, 300, 0.5),
        (40, 2, 2, 0.02),
    ],
)
def test_planted_clusters_are_recovered(case):
    unit, labels = planted(*case)
    clusters = spectral.k_means(spectral.spectral_embedding(unit).coordinates, case[1], 32)
    assert adjusted_rand_score(labels, clusters) > 0.9
    assert adjusted_rand_score(labels, ward_tree(unit, case[1]).leaves) > 0.9


@given(st.integers(5, 40), st.integers(2, 40))
def test_the_leaves_are_scipys_cut(n_words, n_leaves):
    unit, n_leaves = planted(n_words, 3, 6, 1)[0], min(n_leaves, n_words)
    tree = ward_tree(unit, n_leaves)
    expected = hierarchy.fcluster(hierarchy.linkage(unit, "ward"), n_leaves, "maxclust")
    assert adjusted_rand_score(expected, tree.leaves) == 1
    assert sorted(tree.places[tree.heights == 0]) == sorted(set(tree.leaves)) == [*range(n_leaves)]


def test_leaves_are_numbered_as_they_are_drawn():
    angles = np.repeat([0, 3, 0.2], 2) + np.tile([0, 0.01], 3)
    tree = ward_tree(np.column_stack([np.cos(angles), np.sin(angles)]), 3)
    first_merge = tree.places[tree.heights.max(axis=1).argmin()]
    assert set(first_merge) == {tree.leaves[0], tree.leaves[4]}


@given(st.integers(2, 30))
def test_a_cell_holds_the_points_nearest_to_its_centre(n_cells):
    rng = np.random.default_rng(n_cells)
    centres, points = rng.uniform(0.05, 0.95, (n_cells, 2)), rng.uniform(size=(200, 2))
    nearest = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
    for cell, corners in enumerate(voronoi_cells(centres)):
        assert (Path(corners).contains_points(points) == (nearest == cell)).all()


def test_components_of_a_known_cloud():
    spokes = np.array([[0, 3, 0], [2, 0, 0], [0, 0, 1.0]])
    cloud = np.vstack([spokes, -spokes])
    found = principal_components(cloud + 10)
    assert found.shares == pytest.approx(np.array([9, 4, 1]) / 14)
    assert found.scores == pytest.approx(cloud[:, [1, 0, 2]])
    assert found.n_main == 2


def test_neighbours_are_the_largest_cosines():
    unit, _ = planted(40, 3, 8, 1)
    cosines = unit @ unit.T - 3 * np.eye(40)
    rows, found = nearest_words(unit)
    assert (rows == np.argsort(-cosines)[:, :10]).all()
    assert found == pytest.approx(-np.sort(-cosines)[:, :10])


def test_overlaps_worked_on_paper():
    found = best_overlaps(np.array([0, 0, 0, 1, 1, 2]), np.array([5, 5, 4, 4, 4, 3]))
    assert found == pytest.approx([2 / 3, 2 / 3, 1])


@pytest.mark.parametrize("dense_up_to", [0, 1000])
def test_a_short_list_keeps_an_eigenvector_a_planted_cluster(monkeypatch, dense_up_to):
    monkeypatch.setattr(spectral, "_MOST_WORDS_SOLVED_DENSELY", dense_up_to)
    found = spectral.spectral_embedding(planted(120, 6, 40, 0.2)[0])
    assert found.ignores_negative
    assert found.coordinates.shape == (120, 6)
