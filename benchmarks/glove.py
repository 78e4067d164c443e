"""GloVe at the size of Debray's maths corpus, against the Stanford programs.

    python -m benchmarks.glove [--stanford DIR] [--words 11200000] [--types 39000]

DIR holds vocab_count, cooccur, shuffle and glove. The corpus is synthetic.
"""

import argparse
import json
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import Cost, measure
from mathsnlp_bids.text.sidecars import write_sidecar

WORDS_A_DOCUMENT = 680
N_TOPICS = 200


def write_corpus(path: Path, n_words: int, n_types: int) -> None:
    """Zipf's law, with a third of each document drawn from one topic's share of the words."""
    random = np.random.default_rng(0)
    weights = 1 / (np.arange(n_types) + 2.7)
    names = np.array([f"w{rank}" for rank in range(n_types)], object)
    topics = [np.arange(100 + topic, n_types, N_TOPICS) for topic in range(N_TOPICS)]
    n_documents = n_words // WORDS_A_DOCUMENT
    text = random.choice(n_types, (n_documents, WORDS_A_DOCUMENT), p=weights / weights.sum())
    with path.open("w") as out:
        for document in text:
            own = topics[random.integers(N_TOPICS)]
            places = random.random(len(document)) < 1 / 3
            document[places] = random.choice(own, places.sum(), p=weights[own] / weights[own].sum())
            out.write(" ".join(names[document]) + "\n")
    write_sidecar(path, "corpus", {"Synthetic": True, "Lemmatiser": {"Name": "none"}})


def run_ours(corpus: Path, threads: int, *options: object) -> tuple[Cost, dict]:
    output = corpus.with_name("ours.txt")
    command = shutil.which("mathsnlp", path=Path(sys.executable).parent)
    cost = measure([command, "glove", corpus, "-o", output, "--nprocs", threads, *options])
    return cost, json.loads(output.with_suffix(".json").read_text())


def run_stanford(programs: Path, corpus: Path, threads: int) -> tuple[Cost, float, int]:
    """The cost, the last epoch's loss and the number of co-occurrences."""
    folder, tool = corpus.parent, shlex.quote(str(programs.absolute()))
    steps = [
        f"cd {shlex.quote(str(folder))}",
        f"{tool}/vocab_count -min-count 5 -max-vocab 50000 -verbose 0 < {corpus.name} > vocab",
        f"{tool}/cooccur -memory 4 -vocab-file vocab -window-size 15 -verbose 0 "
        f"< {corpus.name} > counts",
        f"{tool}/shuffle -memory 4 -seed 1 -verbose 0 < counts > shuffled",
        f"{tool}/glove -input-file shuffled -vocab-file vocab -vector-size 50 -iter 15 -x-max 100 "
        f"-threads {threads} -seed 1 -binary 0 -save-file theirs",
    ]
    cost = measure(["sh", "-c", f"({' && '.join(steps)}) 2> {shlex.quote(str(folder / 'log'))}"])
    loss = float((folder / "log").read_text().rpartition("cost: ")[2].split()[0])
    return cost, loss, (folder / "shuffled").stat().st_size // 16


def cpu_seconds() -> float:
    """Of all finished commands. Unlike wall time, it holds on a machine that others use."""
    return os.times().children_user + os.times().children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stanford", type=Path, metavar="DIR")
    parser.add_argument("--words", type=int, default=11_200_000)
    parser.add_argument("--types", type=int, default=39_000)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch) / "corpus.txt"
        write_corpus(corpus, 10_000, 1_000)
        run_ours(corpus, 1, "--epochs", 1)  # Compiles, as their programs were compiled.
        write_corpus(corpus, arguments.words, arguments.types)
        start = cpu_seconds()
        ours, record = run_ours(corpus, arguments.threads)
        our_cpu = cpu_seconds() - start
        loss = record["Losses"][-1]
        print(
            f"mathsnlp glove: {ours.seconds:.1f} s ({our_cpu:.0f} s of CPU), "
            f"{ours.peak_gb:.2f} GB, loss {loss:.6f}, {record['Cooccurrences']:,} co-occurrences"
        )
        if arguments.stanford:
            theirs, their_loss, cells = run_stanford(arguments.stanford, corpus, arguments.threads)
            their_cpu = cpu_seconds() - start - our_cpu
            print(
                f"Stanford: {theirs.seconds:.1f} s ({their_cpu:.0f} s of CPU), "
                f"{theirs.peak_gb:.2f} GB, loss {their_loss:.6f}, {cells:,} co-occurrences\n"
                f"{theirs.seconds / ours.seconds:.1f} times as fast "
                f"({their_cpu / our_cpu:.1f} by CPU time); "
                f"loss {loss / their_loss - 1:+.2%}"
            )


if __name__ == "__main__":
    main()
