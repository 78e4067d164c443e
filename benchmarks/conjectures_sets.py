"""`mathsnlp conjecture` on two articles about sets, with every label checked by brute force.

python -m benchmarks.conjectures_sets MIZAR_FOLDER OUTPUT_FOLDER
"""

import os
import sys
from pathlib import Path

import pandas as pd

from benchmarks.measure import measure
from benchmarks.small_sets import holds
from mathsnlp_bids.tables import read_table
from mathsnlp_bids.text.conjecture.tptp import parse

EXAMPLE = r"For all A, B, C: (A ∩ B) \ C = (A \ C) ∩ (B \ C)."


def main(mizar: Path, output: Path) -> None:
    if output.exists():
        sys.exit(f"{output} exists, and its verdicts would be reused. Name a new folder.")
    articles = [mizar / "xboole_0.ax", mizar / "xboole_1.ax"]
    cost = measure(
        [Path(sys.executable).with_name("mathsnlp"), "conjecture", *articles, "-o", output]
    )
    used = os.times().children_user + os.times().children_system
    print(f"{cost.seconds:.0f} s, {used:.0f} s of processor time, {cost.peak_gb:.2f} GB")
    table = read_table(output / "stimuli.tsv").cells
    statements = parse((output / "conjectures.p").read_text(encoding="utf-8"), output)
    table["brute_force"] = [str(holds(statement.formula)) for statement in statements]
    print(pd.crosstab([table["status"], table["truth"].fillna("n/a")], table["brute_force"]))
    print(pd.crosstab(table["status"], table["method"]))
    print(table[table["text"] == EXAMPLE].T.to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
