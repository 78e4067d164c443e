"""The simulated study's stimulus table."""

import numpy as np
import pandas as pd

from mathsnlp_bids.errors import DataError, listed
from mathsnlp_bids.model.components import principal_components
from mathsnlp_bids.simulate.sentences import sentence_table

DIMENSIONS = 50
# The decoy's t across sentences: an ordinary accident, which a fair test passes over.
DECOY_T = 1.35

_LABELS = {
    "stimulus_id": "The key that the events carry.",
    "text": "A French statement, written by a language model for this simulation.",
    "category": "The statement's branch of mathematics, or nonmaths (model-labelled).",
    "domain": "maths or nonmaths (model-labelled).",
    "truth": "true, false or meaningless (model-labelled).",
}


def synthetic_features(rng: np.random.Generator) -> pd.DataFrame:
    """The sentences, with random numbers shaped like the text tools' columns."""
    table = sentence_table()
    count = len(table)
    categories = pd.factorize(table["category"])[0]

    def by_category(width: int, spread: float) -> np.ndarray:
        centres = rng.normal(0, spread, (categories.max() + 1, width))
        return centres[categories] + rng.normal(0, 1, (count, width))

    # One loading leads by far, so that the rule for signs always puts maths on the positive side.
    maths_direction = np.concatenate([[1.5], rng.uniform(-0.4, 0.4, DIMENSIONS - 1)])
    vectors = 0.12 * by_category(DIMENSIONS, 0.6)
    vectors += np.outer(table["domain"] == "maths", maths_direction)
    columns = {f"glove_dim{i + 1}": vectors[:, i] for i in range(DIMENSIONS)}
    scores, _ = principal_components(vectors, 3)
    columns |= {f"glove_pc{i + 1}": scores[:, i] for i in range(3)}
    for prefix in ("maths", "nonmaths"):
        components = by_category(3, 0.5) * [0.5, 0.4, 0.3]
        columns |= {f"{prefix}_pc{i + 1}": components[:, i] for i in range(3)}
    typical = table["truth"].map({"true": 10.0, "false": 10.5, "meaningless": 13.0})
    columns["surprisal_max"] = typical.to_numpy() + rng.uniform(-3.5, 3.5, count)
    columns["n_words"] = table["text"].str.split().str.len().to_numpy()
    return table.join(pd.DataFrame(columns).round(5))


def given_features(features: pd.DataFrame) -> pd.DataFrame:
    """The sentences, with the columns of a table that the text tools made for them."""
    table = sentence_table()
    if absent := [name for name in ("stimulus_id", "surprisal_max") if name not in features]:
        raise DataError(f"The features given to the simulation lack {listed(absent)}.")
    if sorted(features["stimulus_id"]) != sorted(table["stimulus_id"]):
        raise DataError("The features must have one row for each of the simulation's sentences.")
    if not features["surprisal_max"].std() > 0:
        raise DataError("The features' surprisal_max must vary, as an effect of it is planted.")
    own = features.set_index("stimulus_id").drop(columns=[*table, "decoy"], errors="ignore")
    return table.join(own, on="stimulus_id")


def make_decoy(
    table: pd.DataFrame,
    tested: np.ndarray,
    chance: np.ndarray,
    unrelated: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """A feature that correlates a little with the `chance` effects of the `tested` sentences.

    Over those, it is uncorrelated with the domain, the first three components and `unrelated`.
    """
    vectors = table.filter(regex="^glove_dim").astype(float)
    components, _ = principal_components(vectors.fillna(vectors.mean()).to_numpy(), 3)
    known = np.column_stack(
        [np.ones(len(table)), table["domain"] == "maths", components, unrelated]
    )
    decoy = rng.standard_normal(len(table))
    basis, triangle = np.linalg.qr(np.column_stack([known, chance, decoy])[tested])
    alike, unlike = (basis * np.sign(np.diag(triangle)))[:, -2:].T
    blend = DECOY_T * alike + np.sqrt(tested.sum() - known.shape[1] - 1) * unlike
    decoy[tested] = blend / blend.std()
    return decoy.round(5)


def describe_features(table: pd.DataFrame, synthetic: bool, decoy_region: str) -> dict[str, dict]:
    origin = "Synthetic: drawn at random." if synthetic else "Computed from the sentence's text."
    descriptions = _LABELS | {
        "n_words": "The number of words.",
        "decoy": "Synthetic decoy. It has no effect, but was built to resemble the meaningful "
        f"sentences' chance effects during listening in the region {decoy_region}.",
    }
    return {name: {"Description": descriptions.get(name, origin)} for name in table}
