"""Draw a semantic map of a vocabulary from its word vectors.

Writes DIR/map.html, which can be zoomed and searched, with its figures as SVG and its numbers as
TSV: principal components, spectral clusters, a dendrogram, and how stable the clusters are.
"""

import argparse
from pathlib import Path

from mathsnlp_bids.cli.arguments import positive_int, seed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "vectors",
        type=Path,
        metavar="VECTORS",
        help="word vectors from 'mathsnlp glove', GloVe, word2vec or fastText",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for the results"
    )
    parser.add_argument(
        "--words",
        type=Path,
        metavar="WORDS.tsv",
        help="a table whose column 'word' lists the words to map, 15,000 at most (default: the "
        "1,000 most frequent)",
    )
    parser.add_argument(
        "--clusters",
        type=positive_int,
        metavar="N",
        help="the number of clusters, and of the dendrogram's leaves (default: 100, or a fifth of "
        "the words if that is fewer)",
    )
    parser.add_argument(
        "--seed", type=seed, default=32, metavar="N", help="the random seed (default: 32)"
    )


def run(arguments: argparse.Namespace) -> None:
    from mathsnlp_bids.text.maps.mapping import map_vocabulary

    page = map_vocabulary(
        arguments.vectors,
        arguments.output,
        word_list=arguments.words,
        n_clusters=arguments.clusters,
        seed=arguments.seed,
    )
    print(page)
