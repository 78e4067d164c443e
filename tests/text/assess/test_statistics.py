import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score
from statsmodels.stats.anova import anova_lm

from mathsnlp_bids.text.assess.anova import anova
from mathsnlp_bids.text.assess.separation import auc


def run_anova(rows):
    frame, notes = pd.DataFrame(rows, columns=["a", "b", "y"]), []
    result = anova(frame["y"], frame[["a", "b"]].astype("category"), "all", notes)
    return (result.set_index("term") if len(result) else result), " ".join(notes)


def filled(cells):
    return [(*cell, value) for cell, values in cells.items() for value in values]


BALANCED = {"xt": [1, 3], "xf": [5, 7], "yt": [4, 6], "yf": [12, 14]}


def test_a_balanced_case_worked_on_paper():
    # Cell means 2, 6, 5, 13 and grand mean 6.5. Rows 4, 9: 8 × 2.5² = 50. Columns 3.5, 9.5:
    # 8 × 3² = 72. Each cell is 1 from the additive fit: 8. Each value is 1 from its cell: 8.
    result, notes = run_anova(filled(BALANCED))
    assert list(result.index) == ["a", "b", "a × b"]
    assert list(result["sum_sq"]) == pytest.approx([50, 72, 8])
    assert (list(result["df"]), list(result["df_error"])) == ([1, 1, 1], [4, 4, 4])
    assert list(result["F"]) == pytest.approx([25, 36, 4])
    assert list(result["p"]) == pytest.approx(2 * stats.t.sf([5, 6, 2], 4))
    assert list(result["partial_eta2"]) == pytest.approx([50 / 58, 72 / 80, 8 / 16])
    assert list(result["partial_omega2"]) == pytest.approx([24 / 32, 35 / 43, 3 / 11])
    assert not notes


@settings(max_examples=12)
@given(st.lists(st.integers(2, 7), min_size=6, max_size=6), st.floats(-1e4, 1e4))
def test_unbalanced_designs_match_anova_lm(sizes, shift):
    rng = np.random.default_rng(sizes)
    cells = itertools.product("xyz", "tf")
    rows = filled({c: shift + rng.normal(size=n) for c, n in zip(cells, sizes, strict=True)})
    expected = anova_lm(smf.ols("y ~ a * b", pd.DataFrame(rows, columns=list("aby"))).fit(), typ=2)
    result, _ = run_anova(rows)
    assert list(result["F"]) == pytest.approx(list(expected["F"][:3]), rel=1e-6, abs=1e-9)
    assert list(result["df"]) == list(expected["df"][:3])


def test_a_category_with_one_truth_value_is_left_out():
    result, notes = run_anova(filled(BALANCED | {"zm": [50, 90]}))
    assert list(result["F"]) == pytest.approx([25, 36, 4])
    assert "single b value: z" in notes


def test_an_empty_cell_is_named_and_costs_a_degree_of_freedom():
    # The cell xm has a column to itself, so the interaction is that of the four others.
    result, notes = run_anova(filled(BALANCED | {"xm": [20, 22]}))
    assert "Empty cells among all stimuli: y × m" in notes
    assert list(result["df"]) == [1, 2, 1]
    assert list(result.loc[["a", "a × b"], "F"]) == pytest.approx([25, 4])


def test_unconnected_cells_lose_the_comparison_between_their_blocks():
    other = {"vp": [1, 3], "vq": [5, 7], "wp": [4, 6], "wq": [12, 14]}
    result, _ = run_anova(filled(BALANCED | other))
    assert list(result["df"]) == [2, 2, 2]
    assert list(result["F"]) == pytest.approx([25, 36, 4])


@pytest.mark.parametrize(
    "cells", [{"xt": [1, 2, 4], "yf": [5, 9]}, {"xt": [1, 2, 4], "xf": [5, 9]}]
)
def test_factors_that_are_not_crossed_give_a_one_way_test(cells):
    result, _ = run_anova(filled(cells))
    assert list(result["p"]) == pytest.approx([stats.f_oneway(*cells.values()).pvalue])


def test_one_stimulus_a_cell_gives_no_test():
    result, notes = run_anova(filled({cell: values[:1] for cell, values in BALANCED.items()}))
    assert result.empty
    assert "no error term" in notes


@given(*[st.lists(st.integers(0, 6), min_size=1, max_size=12)] * 2)
def test_auc_matches_scikit_learn_and_mirrors(higher, lower):
    result, mirror = auc(higher, lower), auc(lower, higher)
    kinds = [1] * len(higher) + [0] * len(lower)
    assert result["auc"] == pytest.approx(roc_auc_score(kinds, higher + lower))
    assert 0 <= result["ci_low"] <= result["auc"] <= result["ci_high"] <= 1
    assert result["ci_high"] - result["ci_low"] > 0.1
    assert result["ci_low"] == pytest.approx(1 - mirror["ci_high"], abs=1e-9)


@pytest.mark.parametrize(("m", "n", "shift"), [(30, 30, 0), (30, 60, 1), (9, 9, 2)])
def test_the_interval_covers_the_true_area(m, n, shift):
    rng, area, trials = np.random.default_rng(0), stats.norm.cdf(shift / np.sqrt(2)), 400
    results = [auc(rng.normal(shift, 1, m), rng.normal(0, 1, n)) for _ in range(trials)]
    coverage = np.mean([r["ci_low"] <= area <= r["ci_high"] for r in results])
    assert coverage == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / trials))
