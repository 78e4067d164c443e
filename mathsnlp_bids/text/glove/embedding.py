"""From corpora to word vectors."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from mathsnlp_bids.errors import DataError, UsageError, WriteError, listed
from mathsnlp_bids.text.corpus.reading import check_text_files, shared_lemmatiser
from mathsnlp_bids.text.glove import training
from mathsnlp_bids.text.glove.counting import PAIR, count_pairs
from mathsnlp_bids.text.glove.encoding import encode
from mathsnlp_bids.text.glove.shelf import Allowance, Shelf
from mathsnlp_bids.text.vectors import Vectors

MAX_DIMENSIONS = 2_000
MAX_WINDOW = 1_000
_RESERVED_MB = 500  # the interpreter, a segment of text and the threads' scratch arrays


@dataclass(frozen=True)
class Settings:
    dimensions: int = 50
    window: int = 15
    min_count: int = 5
    max_words: int = 50_000
    epochs: int = 15
    x_max: float = 100.0
    seed: int = 0


def embed(corpora: Sequence[Path], settings: Settings, n_threads: int, memory_mb: int) -> Vectors:
    """Train GloVe on the corpora together. The result depends on neither threads nor memory."""
    if settings.dimensions > MAX_DIMENSIONS or settings.window > MAX_WINDOW:
        raise UsageError(
            f"The limits are {MAX_DIMENSIONS:,} dimensions and a window of {MAX_WINDOW:,} words."
        )
    check_text_files(corpora)
    lemmatiser = shared_lemmatiser(corpora)
    threads = ThreadPoolExecutor(n_threads)
    with tempfile.TemporaryDirectory(prefix="mathsnlp-glove-") as scratch:
        try:
            folder = Path(scratch)
            corpus = encode(corpora, folder, settings.min_count, settings.max_words)
            if (n_words := len(corpus.words)) < 2:
                raise DataError(
                    f"{listed(corpora)}: of {corpus.n_words_read:,} words, fewer than two occur "
                    f"{settings.min_count} times. Give more text, or a lower --min-count."
                )
            model_bytes = 32 * n_words * settings.dimensions
            allowance = Allowance((memory_mb - _RESERVED_MB) * 2**20 - model_bytes)
            pairs, n_groups = Shelf(folder / "pairs", PAIR, allowance), training.groups_for(n_words)
            count_pairs(corpus, settings.window, n_groups, pairs, threads)
            fit = training.train(
                pairs,
                Shelf(folder / "examples", training.EXAMPLE, allowance),
                n_words,
                n_groups,
                threads,
                dimensions=settings.dimensions,
                epochs=settings.epochs,
                x_max=settings.x_max,
                seed=settings.seed,
            )
        except OSError as fault:
            raise WriteError(
                f"{scratch}: scratch files cannot be written ({fault.strerror}). "
                "Set TMPDIR to a folder with more room."
            ) from None
        finally:
            threads.shutdown(cancel_futures=True)
    if not fit.n_cells:
        raise DataError(
            f"{listed(corpora)}: no line has two words of the vocabulary. "
            "Put a whole document on each line."
        )
    if not np.isfinite(fit.vectors).all():
        raise DataError(f"{listed(corpora)}: the training diverged. Try a higher --x-max.")
    record = {
        "Sources": [{"Name": path.name, "Bytes": path.stat().st_size} for path in corpora],
        "Lemmatiser": lemmatiser,
        **{name.title().replace("_", ""): value for name, value in asdict(settings).items()},
        "Alpha": training.ALPHA,
        "LearningRate": training.LEARNING_RATE,
        "WordsRead": corpus.n_words_read,
        "Cooccurrences": fit.n_cells,
        "Losses": fit.losses,
    }
    return Vectors(corpus.words, fit.vectors.sum(axis=1), corpus.counts, record)
