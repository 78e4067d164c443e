import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from mathsnlp_bids.simulate.features import DECOY_T, make_decoy, synthetic_features
from mathsnlp_bids.simulate.paradigm import REPETITION_TIME, SCANS, make_events
from mathsnlp_bids.simulate.sentences import sentence_table

SEEDS = st.integers(0, 2**32 - 1)


def test_there_are_six_sentences_of_each_category_and_truth_value():
    table = sentence_table()
    assert table.groupby(["category", "truth"]).size().tolist() == [6] * 15
    assert table["stimulus_id"].is_unique and table["text"].is_unique
    assert table["domain"].value_counts().to_dict() == {"maths": 72, "nonmaths": 18}


@settings(max_examples=15)
@given(SEEDS)
def test_the_first_component_puts_maths_on_the_positive_side(seed):
    table = synthetic_features(np.random.default_rng(seed))
    vectors = table.filter(like="glove_dim").to_numpy()
    loadings = PCA(1).fit(vectors).components_[0]
    scores = vectors @ loadings * np.sign(loadings[np.abs(loadings).argmax()])
    maths = table["domain"] == "maths"
    assert scores[maths].min() > scores[~maths].max()


@settings(max_examples=10)
@given(SEEDS)
def test_the_decoy_resembles_chance_no_more_than_an_accident_would(seed):
    rng = np.random.default_rng(seed)
    table, (chance, other) = synthetic_features(rng), rng.standard_normal((2, 90))
    tested = (table["truth"] != "meaningless").to_numpy()
    decoy = make_decoy(table, tested, chance, other, rng)
    components = PCA(3, svd_solver="full").fit_transform(table.filter(like="glove_dim"))
    design = np.column_stack([decoy, np.ones(90), components, table["domain"] == "maths", other])
    t = sm.OLS(chance[tested], design[tested]).fit().tvalues[0]
    assert t == pytest.approx(DECOY_T, abs=1e-3)


@settings(max_examples=5)
@given(SEEDS, st.integers(1, 8))
def test_a_run_has_one_sentence_of_each_cell_and_time_for_all(seed, runs):
    table = sentence_table()
    made = make_events(table, runs, True, np.random.default_rng(seed))
    assert pd.concat(made)["stimulus_id"].nunique() == 15 * min(runs, 6)
    for events in made:
        assert events.merge(table).groupby(["category", "truth"]).size().tolist() == [1] * 15
        assert 0 < events["onset"].min() < events["onset"].max() < SCANS * REPETITION_TIME - 6
        kinds = "".join(kind[0] for kind in events["trial_type"])
        assert kinds.replace("asr", "as") == "as" * 15
        assert kinds.count("r") == events["answer"].count()
