"""One participant's start-up in a dataset of 1,000 participants, against one of 10.

Start-up is all that comes before the first voxel is read: imports, finding the files, reading the
tables and headers, and building the design. `--dry-run` does just that. The data are synthetic.
"""

import argparse
import contextlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from mathsnlp_bids import simulate_study
from mathsnlp_bids.cli.app import main as app

SIZES = (10, 1000)
TARGET = 1.5


def multiply(bids: Path, participants: int) -> None:
    """Give sub-01's files to further participants, as hard links."""
    labels = [f"sub-{number:02d}" for number in range(1, participants + 1)]
    for root in (bids, bids / "derivatives/fmriprep"):
        originals = [path for path in (root / "sub-01").rglob("*") if path.is_file()]
        for label in labels[1:]:
            for path in originals:
                copy = root / str(path.relative_to(root)).replace("sub-01", label)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.hardlink_to(path)
            if root != bids:
                # fMRIPrep's reports lie at the top, where an index could stumble on each.
                (root / f"{label}.html").touch()
    rows = [f"{label}\t{('control', 'mathematician')[i % 2]}\n" for i, label in enumerate(labels)]
    (bids / "participants.tsv").write_text("participant_id\tgroup\n" + "".join(rows))


def as_command(words: list[str]) -> None:
    program = Path(sys.executable).with_name("mathsnlp-bids")
    subprocess.run([program, *words], check=True, stdout=subprocess.DEVNULL)


def in_process(words: list[str]) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if app(words):
            sys.exit("The dry run failed.")


def seconds(start: Callable[[list[str]], None], bids: Path) -> tuple[float, float]:
    """Wall and CPU time."""
    words = [str(bids), str(bids / "derivatives/out"), "participant", "--dry-run"]
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    start([*words, "--participant-label", "05", "--model", "global"])
    return time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as folder:
        datasets = [Path(folder, str(size)) for size in SIZES]
        for size, bids in zip(SIZES, datasets, strict=True):
            multiply(simulate_study(bids, participants=1, voxel_size=20), size)
        seconds(in_process, datasets[0])
        print(f"Medians of {repeats}, in seconds. The target is a ratio of {TARGET} or less.")
        print(f"{'':30}{SIZES[0]:>8,}{SIZES[1]:>8,}{'ratio':>8}")
        for name, start in (("the command", as_command), ("without imports", in_process)):
            rounds = [[seconds(start, bids) for bids in datasets] for _ in range(repeats)]
            for clock, unit in enumerate(("wall", "CPU")):
                small, large = (statistics.median(r[i][clock] for r in rounds) for i in (0, 1))
                print(f"{f'{name}, {unit}':30}{small:8.2f}{large:8.2f}{large / small:8.2f}")


if __name__ == "__main__":
    main()
