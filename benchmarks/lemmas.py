"""Words a second of each lemmatiser, on one core, once it is loaded.

    python -m benchmarks.lemmas DATA [--model fr_core_news_md]

DATA is the folder of real data, whose French course is the text.
"""

import argparse
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from mathsnlp_bids.text.lemmas import DEFAULT_MODEL, load_lemmatiser
from tests.text.latex import course_paragraphs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    paragraphs = course_paragraphs(arguments.data)
    for choice in (arguments.model, "lookup", "none"):
        lemmatiser = load_lemmatiser(choice)
        with threadpool_limits(1):
            start = time.process_time()
            n_words = sum(len(line.split()) for line in lemmatiser.lemma_lines(paragraphs))
            rate = n_words / (time.process_time() - start)
        print(f"{lemmatiser.record['Name']}: {n_words:,} words, {rate:,.0f} a second")


if __name__ == "__main__":
    main()
