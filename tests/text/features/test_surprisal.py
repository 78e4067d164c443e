import json
import shutil
import unicodedata

import numpy as np
import pytest
import torch
import transformers

from mathsnlp_bids.tables import read_table
from mathsnlp_bids.text.features import scoring
from mathsnlp_bids.text.features.models import load_model
from tests.text.models import downloaded

SENTENCES = [
    "Toute matrice réelle est diagonalisable.",
    "a",
    "L'intégrale d'une fonction converge !",
    "La dérivée est paire.",
]


def own_losses(model, sentence):
    """The loss that the model itself gives for each token, with one sentence and no padding."""
    tokenizer = model.tokenizer
    ids = tokenizer(sentence, add_special_tokens=model.is_masked)["input_ids"]
    ids = torch.tensor([ids if model.is_masked else [tokenizer.bos_token_id, *ids]])
    losses = []
    for place in range(1, ids.shape[1] - model.is_masked):
        inputs, labels = ids.clone(), torch.full_like(ids, -100)
        labels[0, place] = ids[0, place]
        if model.is_masked:
            inputs[0, place] = tokenizer.mask_token_id
        with torch.no_grad():
            losses.append(model.network(input_ids=inputs, labels=labels).loss.item())
    return losses


def check_against_own_loss(model, sentences, batches):
    tokens = [scoring.tokenise(model, sentence) for sentence in sentences]
    expected = [own_losses(model, sentence) for sentence in sentences]
    for batch_tokens in batches:
        found = scoring.surprisals(model, tokens, batch_tokens)
        for ours, own in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, own, atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", ["causal", "masked"])
def test_surprisal_is_the_models_own_loss_whatever_the_batch(request, kind):
    model = load_model(request.getfixturevalue(kind))
    assert model.is_masked == (kind == "masked")
    check_against_own_loss(model, SENTENCES, [1, 70, 5000])


@pytest.mark.parametrize(
    ("name", "context"), [("distilbert/distilgpt2", 1024), ("FacebookAI/xlm-roberta-base", 512)]
)
def test_real_models(name, context):
    model = load_model(downloaded(name))
    check_against_own_loss(model, ["L'intégrale converge.", "Vrai"], [1, 5000])
    assert model.context == context
    assert len(model.record["Revision"]) == 40
    texts = ["She drank a cup of tea", "She drank a cup of nails"]
    likely, odd = scoring.surprisals(model, [scoring.tokenise(model, text) for text in texts])
    assert likely.sum() + 3 < odd.sum()


def test_the_first_word_is_scored_from_the_tokenizers_start_token(features, causal):
    network = transformers.AutoModelForCausalLM.from_pretrained(causal)
    tokenizer = transformers.AutoTokenizer.from_pretrained(causal)
    assert network.config.bos_token_id != tokenizer.bos_token_id
    with torch.no_grad():
        chances = network(torch.tensor([[tokenizer.bos_token_id]])).logits[0, 0].softmax(0)
    expected = -np.log(chances[tokenizer.convert_tokens_to_ids("a")].item())
    row = features(["a"], "--lm", causal).iloc[0]
    assert (row["n_tokens"], row["surprisal_max"]) == (1, pytest.approx(expected, abs=1e-4))


def test_spaces_accents_and_apostrophes_change_nothing(features, causal, masked):
    clean = SENTENCES[2]
    forms = [clean, "  " + clean.replace(" ", "  "), unicodedata.normalize("NFD", clean)]
    forms += [clean.replace("'", "’"), clean.replace(" !", "\u202f!")]
    table = features(forms, "--lm", causal, "--lm", f"m={masked}").select_dtypes("number")
    np.testing.assert_allclose(table, table.iloc[[0] * len(forms)], atol=1e-4)


@pytest.mark.parametrize("kind", ["causal", "masked"])
def test_tokens_go_to_words_by_their_characters(features, request, tmp_path, kind):
    source = request.getfixturevalue(kind)
    model, words = load_model(source), ["Toute", "l'intégrale", "ℝ", "à", "converge !"]
    losses = own_losses(model, " ".join(words))
    ends = [
        len(model.tokenizer(" ".join(words[: i + 1]), add_special_tokens=False)["input_ids"])
        for i in range(len(words))
    ]
    expected = [sum(losses[start:end]) for start, end in zip([0, *ends], ends, strict=False)]

    row = features([" ".join(words)], "--lm", source).iloc[0]
    table = read_table(tmp_path / "out" / "x_surprisals.tsv").typed()
    assert list(table["word"]) == words
    assert list(table["n_tokens"]) == list(np.diff([0, *ends]))
    np.testing.assert_allclose(table["surprisal"], expected, atol=1e-3)
    columns = [
        "n_words",
        "n_tokens",
        *(f"surprisal_{s}" for s in ("max", "mean", "sum", "wordmax")),
    ]
    summaries = [5, len(losses), max(losses), np.mean(losses), sum(losses), max(expected)]
    np.testing.assert_allclose(row[columns].astype(float), summaries, atol=1e-3)


def test_a_special_tokens_name_is_plain_text(masked):
    model = load_model(masked)
    assert model.tokenizer.mask_token_id not in scoring.tokenise(model, "a <mask>").ids


def test_hidden_states_and_prefixes(features, causal, masked, tmp_path):
    table = features([*SENTENCES, ""], "--lm", causal, "--lm", f"bert={masked}", "--layers", 0, 2)
    for prefix, source, own in (("", causal, slice(1, None)), ("bert_", masked, slice(1, -1))):
        model = load_model(source)
        for row, sentence in enumerate(SENTENCES):
            ids = model.tokenizer(sentence if prefix else "<s>" + sentence, return_tensors="pt")
            with torch.no_grad():
                states = model.network(ids["input_ids"], output_hidden_states=True).hidden_states
            for layer in (0, 2):
                found = table.filter(regex=f"^{prefix}hidden{layer}_dim").iloc[row]
                np.testing.assert_allclose(found, states[layer][0, own].mean(0), atol=1e-4)
    assert table.iloc[-1, 1:].isna().all()
    sidecar = json.loads((tmp_path / "out" / "x_features.json").read_bytes())
    assert set(table.columns[2:]) <= set(sidecar)
    assert {"bert_surprisal_max", "bert_n_tokens", "bert_hidden2_dim16"} <= set(table)
    scorings = [entry["Scoring"] for entry in sidecar["Provenance"]["LanguageModels"]]
    assert scorings == ["left to right", "pseudo-log-likelihood"]


@pytest.mark.parametrize(("kind", "most"), [("causal", 63), ("masked", 62)])
def test_a_sentence_longer_than_the_context(features, request, capsys, kind, most):
    source = request.getfixturevalue(kind)
    model = load_model(source)
    fits = next(s for n in range(99) if len(scoring.tokenise(model, s := "." * n).places) == most)
    assert features(["a", fits + "."], "--lm", source) == 65
    assert "line 3 (s1): the sentence takes 65 tokens" in capsys.readouterr().err
    assert features([fits], "--lm", source)["n_tokens"][0] == most


def test_models_that_cannot_be_had(features, causal, tmp_path, capsys):
    damaged = shutil.copytree(causal, tmp_path / "damaged")
    (damaged / "model.safetensors").write_bytes(b"cut")
    for source in (tmp_path / "absent", "nobody/nothing", damaged):
        assert features(["a"], "--lm", source) == 66
        assert "the language model cannot be had" in capsys.readouterr().err


def test_gpt_fr_stands_for_the_thesis_model(features, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    assert features(["a"], "--lm", "gpt-fr") == 66
    assert "asi/gpt-fr-cased-base" in capsys.readouterr().err


def test_a_models_own_code_is_never_run(features, causal, tmp_path, capsys):
    folder, trace = shutil.copytree(causal, tmp_path / "custom"), tmp_path / "ran"
    (folder / "own.py").write_text(f"open({str(trace)!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    assert features(["a"], "--lm", folder) == 64
    assert "never run" in capsys.readouterr().err
    assert not trace.exists()


def test_models_whose_numbers_would_mean_nothing(features, causal, masked, tmp_path, capsys):
    headless = shutil.copytree(masked, tmp_path / "headless")
    transformers.AutoModel.from_pretrained(masked).save_pretrained(headless)
    wordless = shutil.copytree(causal, tmp_path / "wordless", ignore=shutil.ignore_patterns("tok*"))
    peeking = shutil.copytree(causal, tmp_path / "peeking")
    sizes = {"d_model": 8, "n_layer": 1, "n_head": 1, "d_inner": 8, "initializer_range": 0.5}
    config = transformers.XLNetConfig(vocab_size=300, **sizes)
    transformers.XLNetLMHeadModel(config).save_pretrained(peeking)
    transformers.T5Config().save_pretrained(tmp_path / "t5")
    for source, message in (
        (headless, "lacks weights"),
        (wordless, "has no vocabulary"),
        (peeking, "depend on later words"),
        (tmp_path / "t5", "neither causal"),
    ):
        assert features(["a"], "--lm", source) == 64
        assert message in capsys.readouterr().err
    assert features(["a"], "--lm", causal, "--layers", 3) == 64
    assert "from 0 to 2" in capsys.readouterr().err
