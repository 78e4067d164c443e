from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

from mathsnlp_bids.cli.companion import main
from mathsnlp_bids.tables import read_table
from mathsnlp_bids.text.vocabulary import rank_words

COUNTS = st.fixed_dictionaries({word: st.integers(1, 10**6) for word in "abcd"}).map(Counter)


@given(COUNTS, COUNTS)
def test_keyness_is_the_g_test(counts, against):
    table = rank_words(counts, against, 1)
    favoured = {w for w in counts if counts[w] * against.total() > against[w] * counts.total()}
    assert set(table["word"]) == favoured
    assert table["keyness"].is_monotonic_decreasing
    for word, keyness in zip(table["word"], table["keyness"], strict=True):
        cells = [[side[word], side.total() - side[word]] for side in (counts, against)]
        expected = chi2_contingency(cells, correction=False, lambda_="log-likelihood").statistic
        assert keyness == pytest.approx(expected, abs=1e-6)


@pytest.fixture
def vocab(tmp_path):
    (tmp_path / "a.txt").write_text("Le noyau, le groupe, le groupe du chat !\n" * 5)
    (tmp_path / "b.txt").write_text("le chat le chat le groupe le chat du chat\n" * 10)
    return lambda a="a.txt", b="b.txt": main(
        ["vocab", str(tmp_path / a), "--against", str(tmp_path / b), "-o", str(tmp_path / "w.tsv")]
    )


def test_the_list_and_its_figure(vocab, tmp_path):
    assert vocab() == 0
    table = read_table(tmp_path / "w.tsv").typed().set_index("word")
    assert list(table.index) == ["noyau", "groupe", "du"]
    columns = ["rank", "count", "count_against", "per_million", "per_million_against", "ratio"]
    assert list(table.loc["groupe", columns]) == pytest.approx([2, 10, 10, 250e3, 100e3, 2.5])
    assert table.loc["noyau", "ratio"] == pytest.approx((5 / 40) / (0.5 / 100))
    assert (tmp_path / "w.png").read_bytes().startswith(b"\x89PNG")


def test_an_edited_list_is_not_overwritten(vocab, tmp_path, capsys):
    assert vocab() == vocab() == 0
    (tmp_path / "w.tsv").write_text("word\nnoyau\n")
    assert vocab() == 64
    assert "edits" in capsys.readouterr().err
    assert (tmp_path / "w.tsv").read_text() == "word\nnoyau\n"


def test_a_corpus_against_itself(vocab, tmp_path):
    assert vocab("a.txt", "a.txt") == 65
    assert not list(tmp_path.glob("w.*"))
