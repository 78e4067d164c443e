"""`mathsnlp map`, from its inputs to its folder of results."""

import logging
from pathlib import Path

import pandas as pd
from sklearn.preprocessing import normalize

from mathsnlp_bids.report import map_figures as draw
from mathsnlp_bids.report.map_explorer import explorer_data
from mathsnlp_bids.report.page import figure_style
from mathsnlp_bids.report.result_folder import ResultFolder
from mathsnlp_bids.text.maps import selection, trust
from mathsnlp_bids.text.maps.semantic_map import SemanticMap, build_map, map_tables
from mathsnlp_bids.text.vectors import read_vectors

TABLES = (
    "agreement",
    "clusters",
    "components",
    "leaves",
    "missing",
    "neighbours",
    "themes",
    "words",
)
PLANES = ((1, 2), (1, 3), (2, 3))
FIGURES = ("cells", "dendrogram", "densities", "variance", *(f"pc{x}_pc{y}" for x, y in PLANES))

log = logging.getLogger(__name__)


def map_vocabulary(
    source: Path,
    output: Path,
    *,
    word_list: Path | None = None,
    n_clusters: int | None = None,
    seed: int = 32,
) -> Path:
    """Write the report, its figures and its tables, and return the report's path."""
    selection.check_cluster_limit(n_clusters)
    folder = ResultFolder(output, "map", TABLES, FIGURES)
    folder.check([source, word_list])
    words = selection.read_words(word_list) if word_list else None
    notes: list[str] = []
    vectors, absent = selection.select_words(read_vectors(source), source, words, notes)
    n_clusters = selection.cluster_count(n_clusters, normalize(vectors.matrix), source, notes)
    for note in notes:
        log.warning("%s", note)

    log.info("Mapping %s words into %d clusters.", f"{len(vectors.words):,}", n_clusters)
    made = build_map(vectors, n_clusters, seed)
    tables = map_tables(made) | {"missing": pd.DataFrame({"word": absent})}
    if len(tables["clusters"]) < n_clusters:
        notes.append(f"The eigenvectors tell apart only {len(tables['clusters'])} clusters.")
        log.warning("%s", notes[-1])
    folder.write(
        tables,
        _figures(made, tables),
        {
            "Vectors": source.name,
            "WordList": word_list and word_list.name,
            "Words": len(vectors.words),
            "Dimensions": vectors.matrix.shape[1],
            "HasCounts": vectors.counts is not None,
            "Clusters": len(tables["clusters"]),
            "Seed": seed,
            "MainComponents": made.components.n_main,
            "Eigenvectors": made.embedding.coordinates.shape[1],
            "IgnoresNegativeEigenvalues": made.embedding.ignores_negative,
            "ShareInOwnCell": made.layout.share_in_own_cell,
            "Warnings": notes,
        },
        title=f"Semantic map of {source.name}",
        explorer=explorer_data(tables, made.layout.cells, made.neighbours, made.cosines),
        stable=trust.STABLE,
        unstable=trust.UNSTABLE,
    )
    return folder.page


def _figures(made: SemanticMap, tables: dict[str, pd.DataFrame]) -> dict[str, bytes]:
    words, themes, shares = tables["words"], tables["themes"], made.components.shares
    planes = [plane for plane in PLANES if max(plane) <= len(shares)]
    with figure_style():
        return {
            "variance": draw.variance(shares),
            "densities": draw.densities(words, themes, shares, planes),
            **{f"pc{x}_pc{y}": draw.plane(words, themes, shares, (x, y)) for x, y in planes},
            "cells": draw.cells(words, tables["clusters"], themes, made.layout.cells),
            "dendrogram": draw.dendrogram(tables["leaves"], made.tree.places, made.tree.heights),
        }
