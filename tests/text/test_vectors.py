import gzip
import json

import numpy as np
import pytest

from mathsnlp_bids.errors import DataError, MissingInputError
from mathsnlp_bids.text.vectors import Vectors, read_vectors, write_vectors

ROWS = "été 1 2 3\nnan -4 5e-1 6\n"
MATRIX = [[1, 2, 3], [-4, 0.5, 6]]


def test_what_is_written_is_read_by_falling_count(tmp_path):
    path = tmp_path / "v.txt"
    write_vectors(path, Vectors(["rare", "été"], np.array(MATRIX), np.array([2, 9]), {"Seed": 3}))
    vectors = read_vectors(path)
    assert (vectors.words, list(vectors.counts)) == (["été", "rare"], [9, 2])
    assert vectors.matrix.tolist() == MATRIX[::-1]
    assert vectors.settings["Seed"] == 3

    path.with_suffix(".json").write_text(json.dumps(vectors.settings | {"FormatVersion": 2}))
    with pytest.raises(DataError, match="Upgrade"):
        read_vectors(path)


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "2 3\n" + ROWS,
        "\ufeff" + ROWS.replace("\n", " \r\n") + "\r\n",
        ROWS.replace("é", "e\u0301"),
        ROWS + "été 7 8 9\n",
    ],
    ids=["glove", "word2vec", "windows", "decomposed", "repeated"],
)
@pytest.mark.parametrize("name", ["v.txt", "v.vec.gz"])
def test_text_formats(tmp_path, text, name):
    path = tmp_path / name
    path.write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    vectors = read_vectors(path)
    assert (vectors.words, vectors.matrix.tolist()) == (["été", "nan"], MATRIX)
    assert (vectors.counts, vectors.settings) == (None, {})


def test_binary_formats(tmp_path):
    from gensim.models import fasttext

    model = fasttext.FastText([["un", "deux", "un"]], vector_size=4, min_count=1, bucket=8)
    fasttext.save_facebook_model(model, str(tmp_path / "fast.bin"))
    model.wv.save_word2vec_format(str(tmp_path / "w2v.bin"), binary=True)
    for name in ("fast.bin", "w2v.bin"):
        vectors = read_vectors(tmp_path / name)
        assert vectors.words == ["un", "deux"]
        np.testing.assert_allclose(vectors.matrix, model.wv[["un", "deux"]], atol=1e-6)
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:30])
        with pytest.raises(DataError, match="not a whole file"):
            read_vectors(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS + "court 1 2\n", "line 3: the vector has 2 numbers"),
        (ROWS + "seul 1\n", "line 3: the vector has 1 numbers"),
        (ROWS + "mot 1 x 3\n", "not a whole file"),
        (ROWS + "mot 1 inf 3\n", "vectors of mot"),
        ("3 3\n" + ROWS, "promises 3 words"),
        (ROWS.replace(" ", "\t"), "separated by spaces"),
        (ROWS + "\nmot 1 2 3\n", "line 3 is empty"),
        ("", "empty"),
    ],
)
def test_bad_vectors(tmp_path, text, message):
    (tmp_path / "v.txt").write_text(text, encoding="utf-8")
    with pytest.raises(DataError, match=message):
        read_vectors(tmp_path / "v.txt")


def test_missing_vectors(tmp_path):
    with pytest.raises(MissingInputError):
        read_vectors(tmp_path / "v.txt")
