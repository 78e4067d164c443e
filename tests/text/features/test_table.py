import json

import numpy as np
import pytest
from sklearn.decomposition import PCA

from mathsnlp_bids.cli.companion import main
from mathsnlp_bids.tables import read_table
from mathsnlp_bids.text.vectors import Vectors, write_vectors
from tests.text.latex import course_paragraphs
from tests.text.models import french_spacy_model

WORDS = ["le", "matrice", "Euler", "sommer", "anneau", "Anneau"]
MATRIX = np.random.default_rng(0).normal(2, 1, (len(WORDS), 4)).round(3)


@pytest.fixture
def vectors(tmp_path):
    def write(lemmatiser="lookup:fr", name="v.txt"):
        settings = {"Lemmatiser": {"Name": lemmatiser}} if lemmatiser else {}
        write_vectors(tmp_path / name, Vectors(WORDS, MATRIX, None, settings))
        return tmp_path / name

    return write


def test_means_components_and_coverage(features, vectors, tmp_path, capsys):
    table = features(["Les matrices zut, zut.", "Euler anneau", "Flûte !"], "--glove", vectors())
    means = np.array([MATRIX[[0, 1]].mean(0), MATRIX[[2, 4]].mean(0)])
    np.testing.assert_allclose(table.filter(like="glove_dim")[:2], means, atol=1e-6)
    scores = PCA(3).fit(MATRIX).transform(means)  # Its largest loadings are positive too.
    np.testing.assert_allclose(table.filter(like="glove_pc")[:2], scores, atol=1e-5)
    assert list(table["glove_coverage"]) == [0.5, 1, 0]
    assert list(table["n_words"]) == [4, 2, 1]

    assert table.filter(regex="_dim|_pc").iloc[2].isna().all()
    assert "\t".join(["n/a"] * 7) in (tmp_path / "out" / "x_features.tsv").read_text("utf-8")
    messages = capsys.readouterr().err
    assert "no known word in s2" in messages
    assert "57.1% of the lemmas" in messages
    unknown = read_table(tmp_path / "out" / "x_unknown.tsv").typed()
    assert unknown[["word", "count"]].values.tolist() == [["zut", 2], ["flûte", 1]]


def test_each_embedding_follows_its_own_lemmatiser(features, vectors, capsys):
    options = ["--glove", f"ours={vectors()}", "--glove", f"theirs={vectors(None, 'w.txt')}"]
    row = features(["le matrices"], *options).iloc[0]
    assert (row["ours_coverage"], row["theirs_coverage"]) == (1, 0.5)
    row = features(["le matrices"], *options, "--lemmatiser", "none").iloc[0]
    assert row["ours_coverage"] == 0.5
    assert "made with the lemmatiser 'lookup:fr', not 'none'" in capsys.readouterr().err


def test_the_lookup_table_rescues_a_lemma_with_no_vector(features, vectors):
    table = features(["La somme."], "--glove", vectors(), "--lemmatiser", french_spacy_model())
    np.testing.assert_allclose(table.filter(like="_dim")[:1], [MATRIX[[0, 3]].mean(0)], atol=1e-6)


def test_the_inputs_own_columns_pass_through_as_typed(features, tmp_path):
    (tmp_path / "stimuli.json").write_text('{"truth": {"Description": "Mine"}, "Author": "Lab"}')
    rows = ["stim_file\tphrase\ttruth\tcode", "007\tLe  chat\tTRUE\t1.50", "7\tNone\tn/a\tNA"]
    features("\n".join(rows), "--text-column", "phrase")
    written = (tmp_path / "out" / "x_features.tsv").read_text().splitlines()
    assert written == [f"{row}\t{n}" for row, n in zip(rows, ["n_words", 2, 1], strict=True)]
    sidecar = json.loads((tmp_path / "out" / "x_features.json").read_bytes())
    assert sidecar["truth"] == {"Description": "Mine"}
    assert sidecar["Provenance"]["Sources"][0]["Sidecar"] == {"Author": "Lab"}


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("stimulus_id\ttext\na\tle\n\tle", 65, "line 3: 'stimulus_id' is empty"),
        ("stimulus_id\ttext\na\tle\na\tla", 65, "holds a more than once"),
        ("id\ttext\na\tle", 65, "no column 'stimulus_id'"),
        ("stimulus_id\tphrase\na\tle", 65, "--text-column"),
        ("stimulus_id\ttext\n", 65, "no sentence"),
        ("stimulus_id\ttext\na\tthe cat", 65, "same language"),
        ("stimulus_id\ttext\tglove_pc1\na\tle\t1", 64, "two columns named glove_pc1"),
    ],
)
def test_bad_tables(features, vectors, capsys, text, code, message):
    assert features(text, "--glove", vectors()) == code
    assert message in capsys.readouterr().err


def test_latex_gets_a_warning_and_prices_do_not(features, capsys):
    rows = ["a\t$x^2 = 4$.", "b\tDans \\mathbb{R}.", "c\t$5, $6 ou $7-$8", "d\t5 $ ou 6$"]
    features("\n".join(["stimulus_id\ttext", *rows]))
    assert "the LaTeX in a, b is" in capsys.readouterr().err


def test_bad_options(features, vectors, tmp_path):
    assert features(["le"], "--glove", vectors(), "--glove", vectors()) == 64
    assert features(["le"], "--glove", f"a b={vectors()}") == 64
    assert features(["le"], "--layers", 1) == 64
    assert features(["le"], "--glove", tmp_path / "absent.txt") == 66
    (tmp_path / "ragged.txt").write_text("le 1 2\nla 1\n")
    assert features(["le"], "--glove", tmp_path / "ragged.txt") == 65


@pytest.mark.parametrize("name", ["x_features.tsv", "x_features.csv", "x_unknown.tsv", "link.tsv"])
def test_the_input_and_its_sidecar_are_never_overwritten(tmp_path, name):
    source, output, text = tmp_path / name, tmp_path / "x_features.tsv", "stimulus_id\ttext\na\tb\n"
    source.write_text(text)
    source.with_suffix(".json").write_text("{}")
    if name == "link.tsv":
        output.hardlink_to(source)
    assert main(["features", str(source), "-o", str(output)]) == 64
    assert (source.read_text(), source.with_suffix(".json").read_text()) == (text, "{}")


def test_a_second_run_leaves_no_stale_file(features, vectors, tmp_path):
    features(["le"], "--glove", vectors())
    features(["le"])
    assert {path.stem for path in (tmp_path / "out").iterdir()} == {"x_features"}


def test_every_sentence_of_the_thesis(real_data, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "course.txt").write_text("\n".join(course_paragraphs(real_data)), encoding="utf-8")
    assert main(["corpus", "course.txt", "-o", ".", "--lemmatiser", "lookup", "--nprocs", "1"]) == 0
    assert main(["glove", "corpus.txt", "-o", "v.txt", "--epochs", "1"]) == 0
    coverage = {"maths": [], "nonmaths": []}
    for source in sorted((real_data / "debray-stimuli").glob("*.tsv")):
        assert main(["features", str(source), "--glove", "v.txt", "-o", "x_features.tsv"]) == 0
        assert "% of the lemmas have a vector" in capsys.readouterr().err
        table = read_table(tmp_path / "x_features.tsv").typed()
        assert list(table["glove_pc1"].isna()) == list(table["glove_coverage"] == 0)
        for domain, share in zip(table["domain"], table["glove_coverage"], strict=True):
            coverage[domain].append(share)
    assert len(coverage["maths"]) + len(coverage["nonmaths"]) == 580
    assert np.mean(coverage["maths"]) > np.mean(coverage["nonmaths"])
