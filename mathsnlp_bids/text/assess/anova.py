"""Type II analyses of variance, with effect sizes, for designs that may have empty cells."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.regression.linear_model import OLS

from mathsnlp_bids.errors import listed
from mathsnlp_bids.text.assess.stimuli import Stimuli


def score_anovas(stimuli: Stimuli, notes: list[str]) -> pd.DataFrame:
    """The score by the factors on ever narrower sets of stimuli, then by meaning and by domain."""
    score, meaning, domain = stimuli.score, stimuli.meaning, stimuli.domain
    tests = [
        anova(score[kept], stimuli.factors[kept], subset, notes)
        for subset, kept in _subsets(stimuli)
    ]
    if meaning is not None and meaning.nunique() > 1:
        tests.append(anova(score, meaning.to_frame(), "all", notes))
    if domain is not None and domain.nunique() > 1 and list(stimuli.factors) != [domain.name]:
        tests.append(anova(score, domain.to_frame(), "all", notes))
        if meaning is not None and meaning.nunique() > 1:
            kept = meaning == "meaningful"
            tests.append(anova(score[kept], domain[kept].to_frame(), "meaningful", notes))
    return pd.concat(tests, ignore_index=True).drop_duplicates()


def _subsets(stimuli: Stimuli) -> Iterator[tuple[str, pd.Series]]:
    kept, prefix = stimuli.score.notna(), ""
    yield "all", kept
    if stimuli.meaning is not None:
        kept, prefix = stimuli.meaning == "meaningful", "meaningful "
        yield "meaningful", kept
    if stimuli.domain is not None and "domain" not in stimuli.factors:
        for level in sorted(stimuli.domain.cat.categories):
            yield f"{prefix}{level}", kept & (stimuli.domain == level)


def anova(values: pd.Series, factors: pd.DataFrame, subset: str, notes: list[str]) -> pd.DataFrame:
    """A row a term of the ANOVA of `values` by one or two factors; none if nothing can be tested.

    A factor that does not vary among these stimuli is dropped, which leaves a one-way test.
    """
    factors = factors[values.notna()].dropna()
    factors = factors.loc[:, factors.nunique() > 1]
    if factors.shape[1] == 2:
        factors = _crossed_part(factors, subset, notes)
    if factors.empty:
        return pd.DataFrame()
    values, design = values[factors.index], " × ".join(factors.columns)
    cells = factors.groupby(list(factors.columns), observed=True).ngroup()
    if values.groupby(cells).nunique().max() < 2:
        notes.append(
            f"No ANOVA of {values.name} by {design} on {subset} stimuli: nothing varies within "
            "the cells, so there is no error term. Some cells need two stimuli that differ."
        )
        return pd.DataFrame()

    # anova_lm miscounts the degrees of freedom of a design with empty cells, so each term is
    # tested as what it adds to a model of the terms that do not contain it.
    full = _fit(values, cells)
    if factors.shape[1] == 1:
        nested = {design: (_fit(values), full)}
    else:
        first, second = (factors[name] for name in factors)
        additive = _fit(values, first, second)
        nested = {
            str(first.name): (_fit(values, second), additive),
            str(second.name): (_fit(values, first), additive),
            design: (additive, full),
        }
    rows = [
        {"outcome": values.name, "stimuli": subset, "design": design, "term": term}
        | _test(smaller, larger, full)
        for term, (smaller, larger) in nested.items()
    ]
    return pd.DataFrame(rows)


def _crossed_part(factors: pd.DataFrame, subset: str, notes: list[str]) -> pd.DataFrame:
    """The stimuli whose level of the first factor meets several levels of the second."""
    first, second = factors.columns
    variety = factors.groupby(first, observed=True)[second].nunique()
    if (variety == 1).all():
        notes.append(
            f"Each {first} has a single {second} value among {subset} stimuli: the two cannot be "
            f"told apart, so only {first} is tested."
        )
        return factors[[first]]
    if len(single := variety.index[variety == 1]):
        notes.append(
            f"Left out of the two-way tests on {subset} stimuli, as each has a single {second} "
            f"value: {listed(single)}."
        )
        factors = factors[~factors[first].isin(single)]
    counts = pd.crosstab(factors[first].astype(object), factors[second].astype(object)).stack()
    if empty := [f"{row} × {column}" for row, column in counts.index[counts == 0]]:
        notes.append(
            f"Empty cells among {subset} stimuli: {listed(empty)}. The tests use the filled "
            "cells, and the interaction has fewer degrees of freedom."
        )
    return factors.loc[:, factors.nunique() > 1]


def _fit(values: pd.Series, *factors: pd.Series) -> Any:
    indicators = [np.ones((len(values), 1))]
    for labels in factors:
        codes, levels = pd.factorize(labels)
        indicators.append(np.eye(len(levels))[codes, 1:])
    with warnings.catch_warnings():
        # Cells that fall into unconnected blocks lower the rank, which df_resid follows.
        warnings.filterwarnings("ignore", ".*rank.deficient")
        return OLS((values - values.mean()).to_numpy(), np.hstack(indicators)).fit()


def _test(smaller: Any, larger: Any, full: Any) -> dict[str, float]:
    n, df = int(full.nobs), round(smaller.df_resid - larger.df_resid)
    sum_sq = max(smaller.ssr - larger.ssr, 0.0) if df else np.nan
    f = sum_sq / df / full.mse_resid if df else np.nan
    return {
        "n": n,
        "sum_sq": sum_sq,
        "df": df,
        "df_error": round(full.df_resid),
        "F": f,
        "p": stats.f.sf(f, df, full.df_resid),
        "partial_eta2": sum_sq / (sum_sq + full.ssr),
        "partial_omega2": df * (f - 1) / (df * (f - 1) + n),
    }
