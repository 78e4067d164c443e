"""ZIM pages a second, and memory at ten times the pages.

    python -m benchmarks.corpus PAGE.html [--pages 1000] [--lemmatiser lookup]

PAGE.html is a saved Wikipedia article. The dump is synthetic: that page again and again, each time
with words of its own and a French portal banner. The peer is a plain loop that parses each page
with lxml and splits its text, with no cleaning and no lemmas.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

import lxml.html
from libzim.reader import Archive

from benchmarks.glove import cpu_seconds
from benchmarks.measure import measure
from tests.text.wiki import write_zim


def write_dump(path: Path, html: str, n_pages: int) -> Path:
    def page(number: int) -> str:
        portal = "Portail des mathématiques" if number % 100 == 0 else "Portail de la France"
        own = " ".join(f"mot{number}n{i}" for i in range(20))
        banner = f'<ul id="bandeau-portail"><li>{portal}</li></ul></body>'
        return html.replace("</p>", f" {own}</p>", 1).replace("</body>", banner)

    return write_zim(path, ((f"Page_{number:07}", page(number)) for number in range(n_pages)))


def plain_loop(path: Path) -> float:
    """Pages a second of CPU time."""
    archive, start = Archive(path), time.process_time()
    for number in range(archive.entry_count):
        content = bytes(archive._get_entry_by_id(number).get_item().content)
        lxml.html.fromstring(content).text_content().lower().split()
    return archive.entry_count / (time.process_time() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("--pages", type=int, default=1000)
    parser.add_argument("--lemmatiser", default="lookup")
    arguments = parser.parse_args()
    html = arguments.page.read_text(encoding="utf-8")
    command = shutil.which("mathsnlp", path=Path(sys.executable).parent)
    with tempfile.TemporaryDirectory() as scratch:
        folder, few, many = Path(scratch), arguments.pages, 10 * arguments.pages
        dumps = {count: write_dump(folder / f"{count}.zim", html, count) for count in (few, many)}
        rows = [f"plain loop, {few:,} pages: {plain_loop(dumps[few]):.0f} pages/s of CPU"]
        for count, sample in ((few, 1), (many, 1), (many, 0.01)):
            options = ["--lemmatiser", arguments.lemmatiser, "--sample", sample]
            start = cpu_seconds()
            cost = measure([command, "corpus", dumps[count], "-o", folder / "out", *options])
            rows.append(
                f"mathsnlp corpus, {count:,} pages, --sample {sample}: "
                f"{count / cost.seconds:.0f} pages/s, {cost.peak_gb:.2f} GB, "
                f"{count / (cpu_seconds() - start):.0f} pages/s of CPU"
            )
    print("\n".join(rows))


if __name__ == "__main__":
    main()
