from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mathsnlp_bids.errors import DataError
from mathsnlp_bids.text.conjecture.formulas import MAX_DEPTH, Node, depth
from mathsnlp_bids.text.conjecture.library import Library, read_library
from mathsnlp_bids.text.conjecture.tptp import parse, printed, printed_statement
from tests.text.conjecture.samples import formula, formulas


def test_all_of_mizar_parses_and_prints_back_to_the_same_tree(real_data):
    texts = [path.read_text() for path in (real_data / "mizar").glob("*.ax")]
    statements = [statement[:3] for text in texts for statement in parse(text, "mizar")]
    assert len(statements) == 4564
    again = parse("".join(printed_statement(*statement) for statement in statements), "printed")
    assert [statement[:3] for statement in again] == statements


@given(formulas)
def test_any_formula_prints_back_to_the_same_tree(tree):
    assert parse(printed_statement("a", "axiom", tree), "test")[0].formula == tree


@given(formulas, st.data())
def test_damaged_text_gives_a_formula_or_a_message(tree, data):
    text = printed_statement("a", "axiom", tree)
    cut = data.draw(st.integers(0, len(text)))
    text = text[:cut] + data.draw(st.text("()[],.:~&='\"%$X\n∀", max_size=2)) + text[cut + 1 :]
    with suppress(DataError):
        for statement in parse(text, "test"):
            assert parse(printed_statement(*statement[:3]), "test")[0][:3] == statement[:3]


def test_negation_and_quantifiers_bind_tighter_than_connectives():
    x, q = Node("variable", "X"), Node("predicate", "q")
    bound = Node("quantifier", "?", (x, Node("predicate", "p", (x,))))
    expected = Node("connective", "=>", (Node("connective", "~", (bound,)), q))
    assert parse("fof(a, axiom, ~ ? [X] : p(X) => q).", "test")[0].formula == expected


def test_clauses_comments_quotes_and_annotations_are_read():
    text = """% fof(no, axiom, p).
    /* two
       lines */ cnf(1, axiom, 'p'(X) | X != c, file('a.p', b), [note(1/2, [x:y]), $fof(p & q)])."""
    ((name, _, tree, line),) = parse(text, "test")
    assert (name, line, printed(tree)) == ("1", 3, "! [X] : (p(X) | ~ (X = c))")


@pytest.mark.parametrize(
    ("second_line", "cause"),
    [
        ("fof(b, axiom, p & q | r).", "column 21"),
        ("fof(b, axiom, p(c).", "not valid"),
        ("fof(b, axiom, p ∧ q).", "∧"),
        ("fof(b, axiom, p(c))", "ends inside"),
        ("fof(b, axiom, ! [X] : p(X) => q(X)).", "X of b is not bound"),
        ("include('Axioms/SET001.ax').", "command line"),
        ("tff(b, type, c: $i).", "Only untyped"),
        ("fof(b, axoim, q).", "Did you mean 'axiom'"),
        ("fof(b, axiom, p(c, c)).", "of 1 in .*line 1"),
        ("fof(b, axiom, $less(1, 2)).", "only .true"),
    ],
)
def test_a_fault_names_its_line(tmp_path, second_line, cause):
    (tmp_path / "a.p").write_text(f"fof(a, axiom, p(c)).\n{second_line}\n", encoding="utf-8")
    with pytest.raises(DataError, match=f"a.p, line 2: .*{cause}"):
        read_library([tmp_path / "a.p"])


@pytest.mark.parametrize(
    "text",
    [
        "~ " * MAX_DEPTH + "p",
        "~ " * 10**6 + "p",
        "(" * 10**6 + "p" + ")" * 10**6,
        "p(" * 10**6,
        "! [X] : " * 10**5 + "p",
        "p, " + "[" * 10**6,
    ],
    ids=["just past", "negations", "brackets", "terms", "quantifiers", "notes"],
)
def test_deep_nesting_is_refused(text):
    with pytest.raises(DataError, match=f"line 1: .*limit of {MAX_DEPTH} levels"):
        parse(f"fof(a, axiom, {text}).", "test")


def test_nesting_up_to_the_limit_is_read():
    deepest = formula("(q => " * (MAX_DEPTH - 1) + "p" + ")" * (MAX_DEPTH - 1))
    assert depth(deepest) == MAX_DEPTH
    assert formula(printed(Library([("a", deepest)]).formulas["a"])) == deepest


def test_conjectures_are_not_taken_as_true_and_names_may_repeat(tmp_path):
    (tmp_path / "a.p").write_text("fof(a, axiom, p). fof(b, conjecture, q).")
    (tmp_path / "b.p").write_text("fof(a, axiom, r).")
    found = read_library([tmp_path / "a.p", tmp_path / "b.p", tmp_path / "a.p"])
    assert found.formulas == {"a": formula("p"), "b.p:1:a": formula("r")}
