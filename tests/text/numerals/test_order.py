import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau

from mathsnlp_bids.text.numerals.distribution import Distribution
from mathsnlp_bids.text.numerals.order import (
    benford,
    composed_probability,
    inverse_benford,
    recover_order,
    share_in_order,
)


@given(st.integers(2, 36), st.floats(1, 1e6))
def test_the_inverse_gives_back_the_value(base, value):
    assert inverse_benford(benford(np.array(value), base), base) == pytest.approx(value)


@pytest.mark.parametrize("length", [2, 3])
def test_composing_benfords_probabilities_orders_every_numeral(length):
    law = {"0": np.inf} | {str(d): np.log10(1 + 1 / d) for d in range(1, 10)}
    values = np.arange(10 ** (length - 1), 10**length)
    composed = composed_probability(np.array([[law[d] for d in str(v)] for v in values]), 10)
    assert composed == pytest.approx(np.log10(1 + 1 / values))
    assert (np.diff(composed) < 0).all()


@given(st.permutations(range(12)))
def test_the_share_in_order_is_kendalls_tau_rescaled(scores):
    tau = kendalltau(range(12), scores).statistic
    assert share_in_order(np.arange(12), np.array(scores)) == pytest.approx((1 + tau) / 2)


@pytest.mark.parametrize("digits", ["0123456789", "qwertyui"])
def test_values_come_back_from_numerals_that_follow_the_law(digits):
    base = len(digits)
    numbers = float(base) ** np.linspace(5, 6, 20_000, endpoint=False)
    text = ";".join(np.base_repr(int(number), base) for number in numbers)
    text = text.translate(str.maketrans("0123456789"[:base], digits))
    order = recover_order(Distribution.measure(sorted(digits, reverse=True), [text]))
    assert "".join(order.digits["digit"]) == digits
    assert list(order.digits["recovered_value"]) == pytest.approx(range(base), abs=0.02)
    marks = order.scores["from_measured"]
    assert (marks == 1).all() if base == 10 else marks.isna().all()


def test_an_order_with_no_evidence_scores_nothing():
    order = recover_order(Distribution.measure(list("0123456789"), ["10; 20; 300; 45"]))
    assert order.scores["from_measured"][0] == 0
    assert order.digits["recovered_value"].iloc[1:].isna().all()
