import pytest

from mathsnlp_bids.errors import DataError, MathsnlpError
from mathsnlp_bids.text.conjecture.library import Library
from mathsnlp_bids.text.conjecture.memory import RememberingJudge
from mathsnlp_bids.text.conjecture.prover import Prover
from mathsnlp_bids.text.conjecture.verdicts import Judge
from tests.needs import program
from tests.text.conjecture.samples import formula, library

FACTS = library(
    "! [X] : (dog(X) => animal(X))",
    "! [X] : (stone(X) => ~ animal(X))",
    "dog('Rex') & legs('Rex') = 4",
)


@pytest.fixture
def prover():
    return Prover(program("eprover"), cpu_seconds=1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("! [X] : (dog(X) => ~ stone(X))", ("proved", True, {"s0", "s1"})),
        ("? [X] : legs(X) = 4", ("proved", True, {"s2"})),
        ("! [X] : (dog(X) => stone(X))", ("refuted", False, {"s0", "s1", "s2"})),
        ("! [X] : (dog(X) => dog(X))", ("trivial", True, set())),
        ("? [X] : X != X", ("trivial", False, set())),
        ("! [X] : ((dog(X) & stone(X)) => legs(X) = 3)", ("trivial", True, {"s0", "s1"})),
        # It does not follow from the library, but neither does its negation.
        ("! [X] : (animal(X) => dog(X))", ("open", None, set())),
    ],
)
def test_each_status(prover, text, expected):
    status, truth, premises = Judge(FACTS, prover).verdict(formula(text))
    assert (status, truth, set(premises)) == expected


def test_a_search_that_never_ends_is_open_not_refuted(prover):
    endless = library("p(c)", "! [X] : (p(X) => p(f(X)))", "! [X] : ((p(X) & p(f(X))) => p(g(X)))")
    assert Judge(endless, prover).verdict(formula("p(d)")).status == "open"
    assert prover.prove("p(d)", ["p(c)", "! [X, Y] : ((p(X) & p(Y)) => p(h(X, Y)))"], 10**9) is None


def test_a_contradictory_library_gives_no_labels(prover):
    judge = Judge(Library([*FACTS.formulas.items(), ("odd", formula("stone('Rex')"))]), prover)
    with pytest.raises(DataError, match=r"contradicts itself.*odd"):
        judge.check_library()
    with pytest.raises(DataError, match="contradicts itself"):
        judge.verdict(formula("dog(tom)"))


def test_a_broken_prover_is_an_error_not_an_open_question():
    with pytest.raises(MathsnlpError, match="must be the E prover"):
        Judge(FACTS, Prover(program("false"), 1)).check_library()


def test_verdicts_are_kept_only_while_the_library_is_the_same(prover, tmp_path, monkeypatch):
    def status(fact):
        judge = RememberingJudge(tmp_path / "kept.json", library(fact), prover)
        return judge.verdicts([formula("p(c)")], n_workers=1)[0].status

    assert status("! [X] : p(X)") == "proved"
    assert status("! [X] : ~ p(X)") == "refuted"
    monkeypatch.setattr(Judge, "verdict", None)
    assert status("! [X] : ~ p(X)") == "refuted"
