"""Benford's law, its inverse, and the order of numerals by composition."""

import itertools
import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mathsnlp_bids.text.numerals.distribution import Distribution

# Shorter numerals are mostly years, which do not follow the law.
LONG_NUMERAL = 5
_MOST_NUMERALS_COMPARED = 1000


def benford(value: np.ndarray, base: int) -> np.ndarray:
    """The probability that a numeral starts with the digits of `value`."""
    return np.log1p(1 / value) / np.log(base)


def inverse_benford(probability: np.ndarray, base: int) -> np.ndarray:
    """The value of a leading digit with this probability; infinite for one never seen."""
    with np.errstate(divide="ignore"):
        return 1 / np.expm1(probability * np.log(base))


def composed_probability(probabilities: np.ndarray, base: int) -> np.ndarray:
    """The probability of each numeral (a row) from its digits' own (the columns).

    Zero, which never leads, enters as an infinite probability, whose inverse is the value 0.
    """
    weights = float(base) ** np.arange(probabilities.shape[1])[::-1]
    return benford(inverse_benford(probabilities, base) @ weights, base)


def share_in_order(values: np.ndarray, scores: np.ndarray) -> float:
    """The share of pairs whose smaller value has the smaller score. A tie counts as wrong."""
    smaller = values[:, None] < values
    return float((smaller & (scores[:, None] < scores)).sum() / smaller.sum())


@dataclass(frozen=True)
class Order:
    """`digits` has a row a digit; `numerals` a row a two-digit numeral; `scores` a row a test."""

    digits: pd.DataFrame
    numerals: pd.DataFrame
    scores: pd.DataFrame
    values_are_known: bool


def recover_order(found: Distribution) -> Order:
    base = len(found.digits)
    leads = np.arange(base) != found.zero
    long = found.starts[LONG_NUMERAL - 1 :].sum(axis=(0, 2))
    share = _shares(long, leads)
    measured = np.where(leads, share, np.inf)
    rank = np.argsort(np.argsort(-measured, kind="stable"))
    known = _known_values(found.digits)
    value = rank if known is None else known
    with np.errstate(divide="ignore"):
        ideal = benford(value.astype(float), base)

    digits = pd.DataFrame(
        {
            "digit": found.digits,
            "n_long": long,
            "share_long": share,
            "share_all": _shares(found.starts.sum(axis=(0, 2)), leads),
            "benford": ideal,
            "recovered_value": inverse_benford(measured, base),
            "recovered_rank": rank,
            "known_value": np.nan if known is None else known,
        }
    ).iloc[np.argsort(value)]

    scores = []
    for length in (n for n in (1, 2, 3) if base**n <= _MOST_NUMERALS_COMPARED or n < 3):
        places, weights = _numerals(value, length), base ** np.arange(length)[::-1]
        orders = {
            "from_benford": -composed_probability(ideal[places], base),
            "from_measured": -composed_probability(measured[places], base),
            "from_ranks": rank[places] @ weights,
        }
        # Without known values, the ranks are the yardstick, so they cannot be scored against it.
        tested = {} if known is None else orders
        truth = value[places] @ weights
        shares = {name: share_in_order(truth, score) for name, score in tested.items()}
        scores.append({"length": length, "numerals": len(places)} | shares)

    places = _numerals(value, 2)
    counted = found.starts[LONG_NUMERAL - 1 :].sum(axis=0)[places[:, 0], places[:, 1]]
    numerals = pd.DataFrame(
        {
            "numeral": ["".join(found.digits[i] for i in row) for row in places],
            "n_long": counted,
            "share_long": _shares(counted, np.ones(len(counted), dtype=bool)),
            "benford": composed_probability(ideal[places], base),
            "composed": composed_probability(measured[places], base),
        }
    )
    columns = ["length", "numerals", "from_benford", "from_measured", "from_ranks"]
    return Order(
        digits.replace(np.inf, np.nan),
        numerals,
        pd.DataFrame(scores, columns=columns),
        known is not None,
    )


def _shares(counts: np.ndarray, among: np.ndarray) -> np.ndarray:
    return np.where(among, counts / max(counts[among].sum(), 1), np.nan)


def _numerals(value: np.ndarray, length: int) -> np.ndarray:
    """The digits' indices in each numeral of this length, in ascending order."""
    ascending = np.argsort(value)
    return np.array(list(itertools.product(ascending[1:], *[ascending] * (length - 1))))


def _known_values(digits: list[str]) -> np.ndarray | None:
    """Unicode's values of the discovered digits. They only mark the result; nothing uses them."""
    values = np.array([unicodedata.decimal(digit, -1) for digit in digits])
    return values if sorted(values) == list(range(len(digits))) else None
