"""Whether two digits together have the same neighbours as one: terms, with random controls."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mathsnlp_bids.text.numerals.classes import (
    DIGIT_CLASS,
    Classes,
    context_vectors,
    normalised_pmi,
)
from mathsnlp_bids.text.numerals.counting import Counts

TERMS_OF_A_KIND = 10


@dataclass(frozen=True)
class Terms:
    """A row of `table` and of `vectors` (left, then right neighbours) for each drawn term."""

    table: pd.DataFrame
    vectors: np.ndarray


def draw_terms(counts: Counts, classes: Classes, seed: int) -> Terms:
    """Draw pairs of digits and other pairs as they occur in the text, and class each of them."""
    size, random = len(classes.characters), np.random.default_rng(seed)
    pairs = counts.pairs[:size, :size]
    is_digit = classes.labels == DIGIT_CLASS
    both_digits = np.outer(is_digit, is_digit)
    drawn, kinds = [], []
    for kind, allowed in (("digits", both_digits), ("control", ~both_digits)):
        weights = (pairs * allowed).ravel()
        if n := min(TERMS_OF_A_KIND, int(np.count_nonzero(weights))):
            drawn += list(random.choice(size**2, n, replace=False, p=weights / weights.sum()))
            kinds += [kind] * n
    first, second = np.divmod(np.array(drawn, dtype=int), size)

    n_terms, singles = pairs[first, second], counts.singles[:size]
    neighbours = counts.triples[:size, first, second].T, counts.triples[first, second, :size]
    vectors = np.hstack([normalised_pmi(n, n_terms, singles, counts.total) for n in neighbours])
    single = context_vectors(classes.association)
    centres = np.array([single[classes.labels == name].mean(axis=0) for name in classes.names])
    distances = np.linalg.norm(vectors[:, None] - centres, axis=2)
    names = classes.characters
    table = pd.DataFrame(
        {
            "term": [names[i] + names[j] for i, j in zip(first, second, strict=True)],
            "kind": kinds,
            "count": n_terms,
            "nearest_class": [classes.names[i] for i in distances.argmin(axis=1)],
        }
    )
    return Terms(table, vectors)
