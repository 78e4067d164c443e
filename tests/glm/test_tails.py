import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from mathsnlp_bids.glm.tails import f_to_z_and_p, t_to_z_and_p


@pytest.mark.parametrize("dof", [1, 4.5, 19.9, 20, 33.3, 200, 1300, 1e5])
def test_t_matches_scipy_in_both_tails(dof):
    t = np.linspace(-30, 30, 601)
    z, p = t_to_z_and_p(t, dof)
    np.testing.assert_allclose(z, np.sign(t) * stats.norm.isf(stats.t.sf(abs(t), dof)), atol=1e-6)
    np.testing.assert_allclose(p, stats.t.sf(t, dof), rtol=1e-5)


def z_by_integration(distribution, value):
    peak = distribution.logpdf(value)
    area, _ = integrate.quad(lambda x: np.exp(distribution.logpdf(value * x) - peak), 1, 2)
    return -special.ndtri_exp(peak + np.log(area * value))


@pytest.mark.parametrize(("t", "dof"), [(60, 1300), (1e4, 200), (45, 5000), (1e9, 60)])
def test_z_is_right_where_p_underflows(t, dof):
    z, _ = t_to_z_and_p(np.array([t, -t]), dof)
    expected = z_by_integration(stats.t(dof), t)
    np.testing.assert_allclose(z, [expected, -expected], rtol=1e-6)


@pytest.mark.parametrize(("f", "rows", "dof"), [(2000, 3, 1300), (100, 30, 5000), (1e8, 2.5, 200)])
def test_z_of_f_is_right_where_p_underflows(f, rows, dof):
    z, _ = f_to_z_and_p(np.array([f]), rows, dof)
    assert z[0] == pytest.approx(z_by_integration(stats.f(rows, dof), f), rel=1e-6)


@given(st.floats(1, 50), st.floats(1, 20_000))
def test_z_of_f_is_finite_and_never_falls(rows, dof):
    z, _ = f_to_z_and_p(np.r_[0, np.geomspace(1e-12, 1e20, 200)], rows, dof)
    assert np.isfinite(z).all() and (np.diff(z) >= 0).all()
