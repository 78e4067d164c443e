"""Check that a finished demo shows what was planted: python -m scripts.check_demo DIR."""

import sys
from pathlib import Path

import pandas as pd


def regions(results: Path, model: str, group: str, contrast: str) -> pd.DataFrame:
    table = pd.read_csv(next(results.glob(f"group/*_model-{model}_rois.tsv")), sep="\t")
    return table[(table["group"] == group) & (table["contrast"] == contrast)].set_index("roi")


def main(results: Path) -> None:
    for model, contrast in (("split", "mathsNetwork"), ("global", "pc1")):
        found = {}
        for group in ("mathematician", "control"):
            rows = regions(results, model, group, contrast)
            found[group] = int(((rows["p_crossed_bonferroni"] < 0.05) & (rows["mean"] > 0)).sum())
        print(f"{model}: of the 14 maths regions, the crossed test finds {found}")
        assert found["mathematician"] == 14 and found["control"] <= 1
    decoy = regions(results, "withDecoy", "all", "decoyWithNoEffect").loc["R IPS"]
    print(f"decoy: usual p {decoy['p_bonferroni']:.1g}, crossed p {decoy['p_crossed']:.2g}")
    assert decoy["p_bonferroni"] < 0.05 < decoy["p_crossed"]


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "results")
