import pytest
from hypothesis import given
from hypothesis import strategies as st

from mathsnlp_bids.text.conjecture.formulas import (
    Symbol,
    from_symbols,
    notions,
    substituted,
    symbols,
    tidied,
)
from mathsnlp_bids.text.conjecture.patterns import identity, pattern
from tests.text.conjecture.samples import VARIABLES, formula, formulas, library


@given(formulas, st.permutations(VARIABLES), st.randoms())
def test_variables_names_and_equations_sides_do_not_matter(tree, renamed, random):
    def disguised(node):
        if node.kind == "variable":
            return renamed[VARIABLES.index(node)]
        children = [disguised(child) for child in node.children]
        if node.kind == "equality":
            random.shuffle(children)
        if node.kind == "quantifier":
            children[:-1] = random.sample(children[:-1], len(children) - 1)
        return node._replace(children=tuple(children))

    one, other = tidied(tree), tidied(disguised(tree))
    assert identity(one) == identity(other)
    assert pattern(one).shape == pattern(other).shape


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("! [X] : ? [Y] : p(X, Y)", "! [X] : ? [Y] : p(Y, X)"),
        ("! [X] : ? [Y] : p(X, Y)", "? [Y] : ! [X] : p(X, Y)"),
        ("! [X, Y] : f(X, Y) = X", "! [X, Y] : f(X, Y) = Y"),
        ("! [X] : (p(X) => ! [X] : q(X))", "! [X] : (p(X) => ! [Y] : q(X))"),
    ],
)
def test_different_statements_stay_different(one, other):
    assert identity(formula(one)) != identity(formula(other))
    assert pattern(formula(one)).shape != pattern(formula(other)).shape


def test_an_equation_of_two_variables_is_read_in_the_light_of_what_follows():
    assert formula("! [Y] : ! [X] : (Y = X => p(X))") in library("! [X, Y] : (X = Y => p(X))")


def test_a_second_name_for_a_constant_makes_nothing_new():
    assert formula("p(nought)") in library("zero = nought", "p(zero)")


@given(formulas)
def test_swapping_notions_keeps_the_pattern_but_not_the_statement(tree):
    tree = tidied(tree)
    swapped = substituted(tree, {n: n._replace(name=f"n{i}") for i, n in enumerate(notions(tree))})
    assert pattern(swapped).shape == pattern(tree).shape
    assert (identity(swapped) == identity(tree)) == (not notions(tree))


def test_merging_two_notions_changes_the_pattern():
    assert pattern(formula("p(f(g(c)))")).shape != pattern(formula("p(f(f(c)))")).shape


@given(formulas)
def test_a_sequence_gives_back_its_formula_but_not_when_cut_or_extended(tree):
    sequence = symbols(tree)
    assert from_symbols(sequence) == tree
    assert from_symbols(sequence[:-1]) is None
    assert from_symbols([*sequence, sequence[-1]]) is None


@pytest.mark.parametrize(
    ("place", "symbol"),
    [
        (1, ("function", "c", 0)),
        (2, ("function", "f", 1)),
        (2, ("connective", "~", 1)),
        (3, ("variable", "Free", 0)),
        (3, ("predicate", "q", 0)),
    ],
)
def test_a_sequence_with_a_symbol_of_the_wrong_kind_is_ill_formed(place, symbol):
    sequence = symbols(formula("! [X] : p(X)"))
    sequence[place] = Symbol(*symbol)
    assert from_symbols(sequence) is None
