"""Formulas for the tests: typed in TPTP, or drawn at random."""

from hypothesis import strategies as st

from mathsnlp_bids.text.conjecture.formulas import Node, tidied
from mathsnlp_bids.text.conjecture.library import Library
from mathsnlp_bids.text.conjecture.tptp import parse

VARIABLES = [Node("variable", name) for name in ("X", "Y", "Z_1")]


def formula(text):
    return tidied(parse(f"fof(a, axiom, {text}).", "test")[0].formula)


def library(*texts):
    return Library((f"s{i}", formula(text)) for i, text in enumerate(texts))


def nodes(kind, names, *children):
    return st.builds(Node, st.just(kind), st.sampled_from(names), st.tuples(*children))


terms = st.recursive(
    st.sampled_from(VARIABLES) | nodes("function", ["c", "12", "-1.5e3", '"an object"']),
    lambda term: (
        nodes("function", ["f", r"'it\'s % x'"], term) | nodes("function", ["g"], term, term)
    ),
    max_leaves=3,
)
bodies = st.recursive(
    nodes("equality", ["="], terms, terms)
    | nodes("predicate", ["p", "fof"], terms)
    | nodes("predicate", ["q", "$true"]),
    lambda part: (
        nodes("connective", ["~"], part)
        | nodes("connective", ["&", "|", "=>", "<=", "<=>", "<~>", "~|", "~&"], part, part)
        | nodes("connective", ["&", "|"], part, part, part)
        | nodes("quantifier", ["!", "?"], st.sampled_from(VARIABLES), part)
    ),
    max_leaves=6,
)
formulas = bodies.map(lambda body: Node("quantifier", "!", (*VARIABLES, body)))
