"""The words to map, and the number of clusters to make of them."""

from pathlib import Path

import numpy as np

from mathsnlp_bids.errors import DataError, UsageError, listed
from mathsnlp_bids.tables import read_table
from mathsnlp_bids.text.vectors import Vectors
from mathsnlp_bids.text.words import tidy

DEFAULT_WORDS = 1000
DEFAULT_CLUSTERS = 100
WORDS_A_CLUSTER = 5
MIN_WORDS = 5
MAX_WORDS = 15_000  # the tree needs every pair's distance twice over: 1.8 GB here
MAX_CLUSTERS = 500
MAX_DIMENSIONS = 1024


def read_words(path: Path) -> list[str]:
    """The distinct words of a table's column `word`."""
    words = list(read_table(path, required=["word"]).cells["word"].dropna().unique())
    if not MIN_WORDS <= len(words) <= MAX_WORDS:
        raise DataError(
            f"{path}: it lists {len(words):,} words, and a map takes from {MIN_WORDS} to the limit "
            f"of {MAX_WORDS:,}. {'Shorten' if len(words) > MAX_WORDS else 'Lengthen'} the list."
        )
    return words


def select_words(
    vectors: Vectors, source: Path, words: list[str] | None, notes: list[str]
) -> tuple[Vectors, list[str]]:
    """The vectors to map, most frequent first, and the listed words that have none."""
    if not 2 <= vectors.matrix.shape[1] <= MAX_DIMENSIONS:
        raise DataError(
            f"{source}: its vectors have {vectors.matrix.shape[1]:,} dimensions, and a map takes "
            f"from 2 to the limit of {MAX_DIMENSIONS:,}. Use other vectors."
        )
    # A vector of zeros has no direction, so it is as good as none.
    usable = np.flatnonzero(vectors.matrix.any(axis=1))
    absent: list[str] = []
    if words is None:
        rows = usable[:DEFAULT_WORDS]
        if len(rows) and len(zeros := np.setdiff1d(np.arange(rows[-1]), rows)):
            named = listed(vectors.words[row] for row in zeros)
            notes.append(f"Words whose vector is all zeros are left out: {named}.")
    else:
        row_of = {vectors.words[row]: row for row in usable.tolist()}
        found = {word: _row(word, row_of) for word in words}
        absent = [word for word, row in found.items() if row is None]
        rows = np.array(sorted({row for row in found.values() if row is not None}), dtype=int)
        if absent:
            notes.append(
                f"{len(absent):,} of the {len(words):,} listed words have no vector and are left "
                f"out: {listed(absent)}. map_missing.tsv lists them all. Vectors trained on lemmas "
                "need lemmas in the list."
            )
    if len(rows) < MIN_WORDS:
        raise DataError(
            f"{source}: only {len(rows)} of the words have a vector, and a map needs {MIN_WORDS}."
            + (f" There is none for {listed(absent)}: check their language." if absent else "")
        )
    counts = None if vectors.counts is None else vectors.counts[rows]
    matrix = vectors.matrix[rows].astype(float)
    return Vectors([vectors.words[row] for row in rows], matrix, counts, vectors.settings), absent


def _row(word: str, row_of: dict[str, int]) -> int | None:
    """The word as typed, else as a corpus spells it: straight apostrophes, then lower case."""
    spellings = (word, tidy(word), tidy(word).lower())
    return next((row_of[spelling] for spelling in spellings if spelling in row_of), None)


def check_cluster_limit(asked: int | None) -> None:
    if asked is not None and not 2 <= asked <= MAX_CLUSTERS:
        raise UsageError(f"--clusters takes from 2 to the limit of {MAX_CLUSTERS}, not {asked}.")


def count_directions(unit: np.ndarray) -> int:
    """Words whose vectors point the same way cannot be told apart."""
    return len(np.unique(unit.round(5), axis=0))


def cluster_count(asked: int | None, unit: np.ndarray, source: Path, notes: list[str]) -> int:
    distinct = count_directions(unit)
    if distinct < MIN_WORDS:
        raise DataError(
            f"{source}: the words' vectors point in only {distinct} directions, and a map needs "
            f"{MIN_WORDS}. Check that the vectors were trained."
        )
    if asked is None:
        asked = max(2, min(DEFAULT_CLUSTERS, distinct // WORDS_A_CLUSTER))
        if asked < DEFAULT_CLUSTERS:
            notes.append(
                f"{distinct} words are too few for the usual {DEFAULT_CLUSTERS} clusters, so there "
                f"are {asked}. --clusters sets their number."
            )
    elif asked > distinct:
        raise UsageError(
            f"--clusters {asked}: more clusters than words, as only {distinct} have a vector of "
            f"their own. Ask for fewer (about {max(2, distinct // 10)}), or list more words."
        )
    return asked
