"""From corpora to a vocabulary, and to a file of word numbers."""

import itertools
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mathsnlp_bids.progress import progress
from mathsnlp_bids.text.corpus.reading import corpus_words

BREAK = -1  # between documents
_WORDS_A_CHUNK = 2**21


@dataclass(frozen=True)
class EncodedCorpus:
    """Words by falling count, and a file of their int32 ranks as they come in the text."""

    words: list[str]
    counts: np.ndarray
    file: Path
    n_words_read: int


def encode(paths: Sequence[Path], folder: Path, min_count: int, max_words: int) -> EncodedCorpus:
    """Words outside the vocabulary are left out, so their neighbours close up."""
    provisional, final = folder / "provisional", folder / "words"
    words, counts = _number_words(paths, provisional)
    frequent = np.flatnonzero(counts[1:] >= min_count) + 1
    kept = sorted(frequent.tolist(), key=lambda i: (-counts[i], words[i]))[:max_words]
    ranks = np.full(len(words), BREAK - 1, np.int32)
    ranks[0], ranks[kept] = BREAK, np.arange(len(kept))
    with provisional.open("rb") as source, final.open("wb") as out:
        while len(chunk := ranks[np.fromfile(source, np.int32, _WORDS_A_CHUNK)]):
            out.write(chunk[chunk >= BREAK].tobytes())
    provisional.unlink()
    return EncodedCorpus([words[i] for i in kept], counts[kept], final, int(counts[1:].sum()))


def _number_words(paths: Sequence[Path], file: Path) -> tuple[list[str], np.ndarray]:
    """Number words as they first appear, with 0 for a document's end, and count them."""
    numbers: defaultdict[str, int] = defaultdict(itertools.count(1).__next__, {"": 0})
    counts, chunk = np.zeros(1, np.int64), array("i")

    def flush() -> None:
        nonlocal counts
        counts = np.pad(counts, (0, len(numbers) - len(counts)))
        counts += np.bincount(chunk, minlength=len(numbers))
        out.write(chunk.tobytes())
        del chunk[:]

    total = sum(path.stat().st_size for path in paths)
    with file.open("wb") as out, progress("Reading the corpus", total) as advance:
        for path in paths:
            for words, ends in corpus_words(path, advance):
                chunk.fromlist(list(map(numbers.__getitem__, words)))
                if ends:
                    chunk.append(0)
                if len(chunk) >= _WORDS_A_CHUNK:
                    flush()
        flush()
    return list(numbers), counts
