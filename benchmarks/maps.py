"""Time, memory and accuracy of `mathsnlp map`, on synthetic vectors with planted clusters.

The peer is the clustering alone, done as the thesis describes it: NumPy's `eig` on the square
matrix, then k-means. It is run only where it takes seconds.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from benchmarks.measure import measure
from mathsnlp_bids.tables import read_table, write_table
from mathsnlp_bids.text.maps.spectral import VARIANCE_KEPT, k_means, spectral_embedding
from mathsnlp_bids.text.vectors import Vectors, write_vectors

CLUSTERS, DIMENSIONS, NOISE = 100, 50, 0.4
MOST_WORDS_FOR_PEER = 2000
COMMAND = "import sys; from mathsnlp_bids.cli.companion import main; sys.exit(main())"


def literal_embedding(unit: np.ndarray) -> np.ndarray:
    weights = (1 + unit @ unit.T) / 2 - np.eye(len(unit))
    values, vectors = map(np.real, np.linalg.eig(weights / weights.sum(axis=1)[:, None]))
    leading = np.argsort(-np.abs(values))[:DIMENSIONS]
    enough = np.cumsum(values[leading]) >= VARIANCE_KEPT * values[leading].sum()
    return vectors[:, leading[: enough.argmax() + 1]]


def against_peer(unit: np.ndarray) -> str:
    seconds, clusters = [], []
    with threadpool_limits(1):
        for embed in (lambda unit: spectral_embedding(unit).coordinates, literal_embedding):
            start = time.perf_counter()
            clusters.append(k_means(embed(unit), CLUSTERS, 32))
            seconds.append(time.perf_counter() - start)
    return (
        f"  the clustering alone: {seconds[0]:.1f} s, {seconds[1] / seconds[0]:.1f} times the "
        f"peer's speed; adjusted Rand index with the peer {adjusted_rand_score(*clusters):.3f}"
    )


def run(n_words: int, folder: Path) -> None:
    rng = np.random.default_rng(0)
    planted, words = rng.permutation(n_words) % CLUSTERS, [f"w{row}" for row in range(n_words)]
    matrix = rng.normal(size=(CLUSTERS, DIMENSIONS))[planted]
    matrix += rng.normal(0, NOISE, matrix.shape)
    write_vectors(folder / "vectors.txt", Vectors(words, matrix))
    write_table(folder / "words.tsv", pd.DataFrame({"word": words}))
    options = [folder / "vectors.txt", "--words", folder / "words.tsv", "-o", folder]
    cost = measure([sys.executable, "-c", COMMAND, "map", *options])
    found = read_table(folder / "map_words.tsv").numbers("cluster")
    print(
        f"{n_words:,} synthetic words: {cost.seconds:.0f} s, {cost.peak_gb:.2f} GB, "
        f"adjusted Rand index {adjusted_rand_score(planted, found):.3f}"
    )
    if n_words <= MOST_WORDS_FOR_PEER:
        print(against_peer(normalize(matrix)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", type=int, default=[1000, 10_000])
    for size in parser.parse_args().words:
        with tempfile.TemporaryDirectory() as scratch:
            run(size, Path(scratch))
