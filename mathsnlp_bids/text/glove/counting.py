"""Co-occurrence counts, weighted by 1/distance.

The matrix is symmetric, so each pair is kept once, with the rarer word first. Words are dealt into
groups by rank, and pairs are shelved by their two groups. No step needs more than one such block.
"""

from concurrent.futures import Executor
from functools import partial
from itertools import product

import numba
import numpy as np

from mathsnlp_bids.progress import progress
from mathsnlp_bids.text.glove.encoding import BREAK, EncodedCorpus
from mathsnlp_bids.text.glove.shelf import Key, Shelf

PAIR = np.dtype([("word", np.int32), ("context", np.int32), ("count", np.float32)])
WORDS_A_SEGMENT = 2**24
_SEGMENTS_BETWEEN_MERGES = 8


def count_pairs(
    corpus: EncodedCorpus, window: int, n_groups: int, shelf: Shelf, threads: Executor
) -> None:
    """Put each pair on the shelf, once, under (word % n_groups, context % n_groups)."""
    length, n_words = corpus.file.stat().st_size // 4, len(corpus.words)
    starts = range(0, length, WORDS_A_SEGMENT)

    def count_group(text: np.ndarray, index: tuple[np.ndarray, np.ndarray], group: int) -> None:
        ranks = np.arange(group, n_words, n_groups)
        most = np.minimum(np.diff(index[0])[ranks] * 2 * window, ranks + 1).sum()
        pairs = np.empty(most, PAIR)
        pairs = pairs[: _count_rows(text, *index, ranks, window, pairs)]
        others = (pairs["context"] % n_groups).astype(np.uint8)
        order = np.argsort(others, kind="stable")
        ends = np.cumsum(np.bincount(others, minlength=n_groups))
        for other, rows in enumerate(np.split(order, ends[:-1])):
            shelf.add((group, other), pairs.take(rows))

    with progress("Counting pairs", len(starts) * n_groups) as advance:
        for number, start in enumerate(starts, 1):
            # A segment's first and last words see their neighbours in the segments around it.
            margin = min(window, start)
            text = np.fromfile(
                corpus.file,
                np.int32,
                margin + WORDS_A_SEGMENT + window,
                offset=4 * (start - margin),
            )
            index = _index(text, margin, min(margin + WORDS_A_SEGMENT, len(text)), n_words)
            for _ in threads.map(partial(count_group, text, index), range(n_groups)):
                advance(1)
            if number > 1 and (number == len(starts) or number % _SEGMENTS_BETWEEN_MERGES == 0):
                list(threads.map(partial(_merge, shelf), product(range(n_groups), repeat=2)))


def _merge(shelf: Shelf, key: Key) -> None:
    """Sum the counts that several segments gave to one pair."""
    pairs = shelf.take(key)
    names = pairs["word"].astype(np.int64) << 32 | pairs["context"]
    _, first, which = np.unique(names, return_index=True, return_inverse=True)
    merged = pairs.take(first)
    merged["count"] = np.bincount(which, pairs["count"])
    shelf.add(key, merged)


@numba.njit(cache=True, nogil=True)
def _index(text: np.ndarray, start: int, stop: int, n_words: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each word occurs: word w is at places[bounds[w] : bounds[w + 1]]."""
    bounds = np.zeros(n_words + 2, np.int64)
    for place in range(start, stop):
        if text[place] != BREAK:
            bounds[text[place] + 2] += 1
    for word in range(n_words + 1):
        bounds[word + 1] += bounds[word]
    places = np.empty(bounds[-1], np.int32)
    for place in range(start, stop):
        if text[place] != BREAK:
            places[bounds[text[place] + 1]] = place
            bounds[text[place] + 1] += 1
    return bounds[:-1], places


@numba.njit(cache=True, nogil=True)
def _count_rows(
    text: np.ndarray,
    bounds: np.ndarray,
    places: np.ndarray,
    words: np.ndarray,
    window: int,
    pairs: np.ndarray,
) -> int:
    """Fill `pairs` for these words, and return how many there are.

    One word's row is summed at a time, so it stays in the cache and needs no hashing or sorting.
    """
    row = np.zeros(len(bounds), np.float64)
    seen = np.empty(len(bounds), np.int32)
    n_pairs = 0
    for word in words:
        n_seen = 0
        for place in places[bounds[word] : bounds[word + 1]]:
            for direction in (-1, 1):
                for distance in range(1, window + 1):
                    other = place + direction * distance
                    if other < 0 or other >= len(text) or text[other] == BREAK:
                        break
                    context = text[other]
                    seen[n_seen] = context
                    n_seen += row[context] == 0
                    row[context] += 1 / distance
        for context in seen[:n_seen]:
            if context <= word:
                pair = pairs[n_pairs]
                pair["word"], pair["context"], pair["count"] = word, context, row[context]
                n_pairs += 1
            row[context] = 0
    return n_pairs
