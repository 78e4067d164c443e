import os

import pytest

from benchmarks.conjectures_sets import EXAMPLE
from benchmarks.small_sets import holds
from mathsnlp_bids.cli.companion import main
from mathsnlp_bids.tables import read_table
from mathsnlp_bids.text.conjecture.analogy import Analogy
from mathsnlp_bids.text.conjecture.library import read_library
from mathsnlp_bids.text.conjecture.notation import read_notation
from mathsnlp_bids.text.conjecture.proposals import propose
from mathsnlp_bids.text.conjecture.prover import Prover
from mathsnlp_bids.text.conjecture.tptp import parse
from mathsnlp_bids.text.conjecture.verdicts import Judge
from tests.needs import program
from tests.text.conjecture.samples import formula

SMALL = """
fof(cats, axiom, ! [X] : (cat(X) => animal(X))).
fof(stones, axiom, ! [X] : (stone(X) => ~ animal(X))).
"""


@pytest.fixture
def articles(real_data):
    return [real_data / "mizar" / f"xboole_{i}.ax" for i in (0, 1)]


@pytest.fixture
def small(tmp_path, monkeypatch):
    """The command for a small library, on a machine with no prover."""
    monkeypatch.setenv("PATH", os.devnull)
    (tmp_path / "small.p").write_text(SMALL)
    return ["conjecture", str(tmp_path / "small.p"), "-o", str(tmp_path / "out")]


def test_brute_force_accepts_the_library_and_rejects_a_false_law(articles):
    assert {holds(each) for each in read_library(articles).formulas.values()} == {True}
    assert holds(formula("! [X, Y] : k4_xboole_0(X, Y) = k4_xboole_0(Y, X)")) is False


def test_the_papers_example_is_proposed_and_proved(articles):
    library = read_library(articles)
    notation = read_notation(None, library.frequency)
    proposed = propose(library, {"analogy": Analogy(library, 0)}, most=400, seed=0)
    (example,) = [each for each in proposed[:160] if notation.sentence(each.formula) == EXAMPLE]
    assert example.source == "t42_xboole_1"
    assert Judge(library, Prover(program("eprover"), 2)).verdict(example.formula).status == "proved"


def test_labels_agree_with_brute_force_and_the_table_goes_through_features(articles, tmp_path):
    program("eprover")
    options = ["--max-conjectures", "24", "--time-limit", "1", "--method", "analogy"]
    assert main(["conjecture", *map(str, articles), "-o", str(tmp_path), *options]) == 0
    table = read_table(tmp_path / "stimuli.tsv").cells.set_index("stimulus_id")
    statements = parse((tmp_path / "conjectures.p").read_text(encoding="utf-8"), "output")
    assert [statement.name for statement in statements] == list(table.index)
    for name, role, tree, _ in statements:
        assert (role == "theorem") == (table["status"][name] == "proved")
        if table["status"][name] != "open":
            assert table["truth"][name] == str(holds(tree)).lower()
    assert table["pair"].nunique() > 0
    for _, pair in table.groupby("pair"):
        assert list(pair["truth"]) == ["true", "false"]
        assert pair["pattern"].nunique() == 1

    features = tmp_path / "sets_features.tsv"
    assert main(["features", str(tmp_path / "stimuli.tsv"), "-o", str(features)]) == 0
    assert read_table(features).cells.set_index("stimulus_id")[list(table)].equals(table)


def test_without_the_prover_all_is_unchecked(small, tmp_path, capsys):
    assert main(small) == 0
    table = read_table(tmp_path / "out" / "stimuli.tsv").cells
    assert set(table["status"]) == {"unchecked"}
    assert table[["truth", "pair"]].isna().all(axis=None)
    assert "apt install eprover" in capsys.readouterr().err


def test_edited_notation_is_used_and_never_replaced(small, tmp_path):
    main(small)
    notation, stimuli = tmp_path / "out" / "notation.tsv", tmp_path / "out" / "stimuli.tsv"
    before = read_table(stimuli).cells
    edited = notation.read_text(encoding="utf-8").replace("cat\tn/a", "cat\t{1} purrs")
    notation.write_text(edited, encoding="utf-8")
    main(small)
    assert main([*small, "--notation", str(notation)]) == 0
    after = read_table(stimuli).cells
    assert notation.read_text(encoding="utf-8") == edited
    assert list(after["text"]) == list(before["text"].str.replace("cat(A)", "A purrs"))
    assert after["text"].str.contains("purrs").any()
    assert list(after["stimulus_id"]) == list(before["stimulus_id"])


@pytest.mark.parametrize(
    ("name", "text", "code", "cause"),
    [
        ("conjectures.p", SMALL, 64, "would replace"),
        ("a.p", "% nothing\n", 65, "no axiom"),
        ("a.p", "fof(a, axiom, p(c)).", 65, "no new statement"),
    ],
    ids=["input in the way", "empty", "too small"],
)
def test_an_unusable_library_is_refused(small, tmp_path, capsys, name, text, code, cause):
    (tmp_path / name).write_text(text)
    assert main(["conjecture", str(tmp_path / name), "-o", str(tmp_path)]) == code
    assert cause in capsys.readouterr().err
    assert (tmp_path / name).read_text() == text
