"""Everything that is computed for a map, from the chosen words' vectors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from mathsnlp_bids.progress import progress
from mathsnlp_bids.text.maps import trust
from mathsnlp_bids.text.maps.components import Components, describe_components, principal_components
from mathsnlp_bids.text.maps.hierarchy import Tree, ward_tree
from mathsnlp_bids.text.maps.layout import WORDS_DRAWN, Layout, lay_out, nearest_words
from mathsnlp_bids.text.maps.selection import WORDS_A_CLUSTER
from mathsnlp_bids.text.maps.spectral import Embedding, k_means, spectral_embedding
from mathsnlp_bids.text.vectors import Vectors

THEMES = 10
# The default seed of k-means, 32, then gives t-SNE the thesis's 42.
TSNE_SEED_OFFSET = 10


@dataclass(frozen=True)
class SemanticMap:
    """Arrays have a row a word, most frequent first. Clusters and themes count from 0."""

    vectors: Vectors
    components: Components
    themes: np.ndarray
    embedding: Embedding
    clusters: np.ndarray
    reruns: dict[int, np.ndarray]  # the clusters under other seeds
    tree: Tree
    layout: Layout
    neighbours: np.ndarray
    cosines: np.ndarray


def build_map(vectors: Vectors, n_clusters: int, seed: int) -> SemanticMap:
    unit = normalize(vectors.matrix)
    # Threads add up in varying order, and k-means and t-SNE turn that last digit into another map.
    with threadpool_limits(1), progress("Mapping", trust.OTHER_SEEDS + 5) as advance:
        components = principal_components(vectors.matrix)
        main = normalize(components.scores[:, : max(3, components.n_main)])
        n_themes = max(2, min(THEMES, n_clusters, len(unit) // WORDS_A_CLUSTER))
        themes = k_means(spectral_embedding(main).coordinates, n_themes, seed)
        advance(1)
        embedding = spectral_embedding(unit)
        advance(1)
        runs = {}
        for step in range(trust.OTHER_SEEDS + 1):
            runs[(seed + step) % 2**32] = k_means(
                embedding.coordinates, n_clusters, (seed + step) % 2**32
            )
            advance(1)
        clusters = runs.pop(seed)
        tree = ward_tree(unit, n_clusters)
        advance(1)
        layout = lay_out(embedding.coordinates, clusters, (seed + TSNE_SEED_OFFSET) % 2**32)
        neighbours, cosines = nearest_words(unit)
        advance(1)
    return SemanticMap(
        vectors, components, themes, embedding, clusters, runs, tree, layout, neighbours, cosines
    )


def map_tables(made: SemanticMap) -> dict[str, pd.DataFrame]:
    """The map as tables, in which clusters, themes and leaves count from 1."""
    words = np.array(made.vectors.words, dtype=object)
    counts = made.vectors.counts
    first_scores = made.components.scores[:, :3].T
    of_words = {
        "word": words,
        "count": np.nan if counts is None else counts,
        "cluster": made.clusters + 1,
        "leaf": made.tree.leaves + 1,
        "theme": made.themes + 1,
        **{f"pc{rank}": scores for rank, scores in enumerate(first_scores, 1)},
        "radius": np.linalg.norm(made.components.scores, axis=1),
        "x": made.layout.positions[:, 0],
        "y": made.layout.positions[:, 1],
    }
    clusters = _named("cluster", made.clusters, words)
    overlaps = [trust.best_overlaps(made.clusters, rerun) for rerun in made.reruns.values()]
    return {
        "words": pd.DataFrame(of_words),
        "clusters": clusters.assign(
            theme=[
                np.bincount(made.themes[made.clusters == c]).argmax() + 1 for c in clusters.index
            ],
            stability=np.mean(overlaps, axis=0),
            tree_overlap=trust.best_overlaps(made.clusters, made.tree.leaves),
            x=made.layout.centres[:, 0],
            y=made.layout.centres[:, 1],
        ),
        "themes": _named("theme", made.themes, words),
        "leaves": _named("leaf", made.tree.leaves, words),
        "components": describe_components(made.components, made.vectors.words),
        "agreement": trust.agreement(made.clusters, made.reruns, made.tree.leaves),
        "neighbours": pd.DataFrame(
            {
                "word": words.repeat(made.neighbours.shape[1]),
                "neighbour": words[made.neighbours.ravel()],
                "cosine": made.cosines.ravel(),
            }
        ),
    }


def _named(kind: str, labels: np.ndarray, words: np.ndarray) -> pd.DataFrame:
    sizes = np.bincount(labels)
    names = [", ".join(words[labels == label][:WORDS_DRAWN]) for label in range(len(sizes))]
    return pd.DataFrame({kind: np.arange(len(sizes)) + 1, "name": names, "n_words": sizes})
