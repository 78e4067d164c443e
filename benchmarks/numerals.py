"""Speed, memory and results of `mathsnlp numerals` on gensim's Wikipedia sample.

python -m benchmarks.numerals
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.measure import measure
from benchmarks.wikipedia_sample import article_text
from mathsnlp_bids.text.numerals.analysis import measure_numerals
from mathsnlp_bids.text.numerals.classes import find_classes
from mathsnlp_bids.text.numerals.counting import count_characters

COPIES = 20


def main(folder: Path) -> None:
    text = article_text()
    small, large = folder / "small.txt", folder / "large.txt"
    small.write_text(text, encoding="utf-8")
    large.write_text(text * COPIES, encoding="utf-8")
    size = large.stat().st_size / 1e6

    # Counting runs on one thread, so processor time is the time on an idle machine.
    start = time.process_time()
    counts = count_characters([large])
    counted = time.process_time()
    measure_numerals(find_classes(counts).digits, [large])
    measured = time.process_time()
    squeezed = "".join(small.read_text(encoding="utf-8").lower().split())
    Counter(zip(squeezed, squeezed[1:], squeezed[2:], strict=False))
    peer = time.process_time() - measured
    print(f"Characters, pairs and triples: {size / (counted - start):.1f} MB/s")
    print(f"The same and numerals: {size / (measured - start):.1f} MB/s")
    print(f"collections.Counter, triples only: {size / COPIES / peer:.1f} MB/s")

    command = Path(sys.executable).with_name("mathsnlp")
    for path in (large, small):
        cost = measure([command, "numerals", path, "-o", folder / "out"])
        print(f"{path.stat().st_size / 1e6:.0f} MB: {cost.peak_gb:.2f} GB")
    for table in ("classes", "terms", "digits", "order"):
        print((folder / "out" / f"{table}.tsv").read_text(encoding="utf-8"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
