import pytest

from mathsnlp_bids.errors import DataError
from mathsnlp_bids.text.conjecture.formulas import notions
from mathsnlp_bids.text.conjecture.notation import read_notation
from mathsnlp_bids.text.conjecture.proposals import Conjecture
from mathsnlp_bids.text.conjecture.stimuli import stimulus_table
from mathsnlp_bids.text.conjecture.verdicts import Verdict
from tests.text.conjecture.samples import formula


def sentence(text, table=None):
    return read_notation(table, notions(formula(text))).sentence(formula(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "! [X, Y] : k4_xboole_0(k3_xboole_0(X, Y), X) != k1_xboole_0",
            r"For all A, B: (A ∩ B) \ A ≠ ∅.",
        ),
        (
            "? [X] : r2_hidden(X, k2_xboole_0(k1_tarski(k3_xboole_0(X, X)), f(X)))",
            "For some A: A ∈ {A ∩ A} ∪ f(A).",
        ),
        ("~ (p & q & ~ r)", "if p and q, then r."),
        ("p ~& q", "if p, then (it is not the case that q)."),
        ("p <= q", "if q, then p."),
        ("p <~> q", "it is not the case that (p if and only if q)."),
        ("p & (q | r) & s", "p and (q or r) and s."),
        ("(p => q) => r", "if (if p, then q), then r."),
        ("(! [X] : p(X)) | q", "(for all A: p(A)) or q."),
    ],
)
def test_sentences_keep_the_formulas_meaning(text, expected):
    assert sentence(text) == expected


def test_users_rows_replace_the_shipped_ones_with_their_negations(tmp_path):
    rows = ["Symbol;Notation", "(all);pour tout {1} : {2}", "(not);non {1}", "r2_hidden;{2} ∋ {1}"]
    (tmp_path / "fr.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    text = "! [X] : ~ r2_hidden(X, k1_xboole_0)"
    assert sentence(text, tmp_path / "fr.csv") == "Pour tout A : non ∅ ∋ A."


@pytest.mark.parametrize(
    ("row", "cause"),
    [("p\t{1} {2}", "does not fit p"), ("(and)\t{1} et", "does not fit"), ("(al)\tx", r"\(all\)")],
)
def test_a_wrong_row_names_its_line(tmp_path, row, cause):
    (tmp_path / "n.tsv").write_text(f"symbol\tnotation\n{row}\n")
    with pytest.raises(DataError, match=f"line 2: .*{cause}"):
        sentence("p(c)", tmp_path / "n.tsv")


def test_pairs_are_the_closest_proved_and_refuted_statements_of_one_pattern():
    judged = {
        "p(f(a))": Verdict("proved", True),
        "q(g(b))": Verdict("refuted", False),
        "p(g(a))": Verdict("refuted", False),
        "q(f(b))": Verdict("trivial", True),
        "q(b)": Verdict("proved", True),
        "p(b)": Verdict("open"),
    }
    conjectures = [Conjecture(formula(text), "s", "analogy") for text in judged]
    table = stimulus_table(conjectures, list(judged.values()), read_notation(None, []))
    assert table.dropna(subset="pair")[["formula", "truth", "pair"]].to_numpy().tolist() == [
        ["p(f(a))", "true", "pair1"],
        ["p(g(a))", "false", "pair1"],
    ]
