import itertools

import numpy as np
import pandas as pd
import pytest

from mathsnlp_bids.tables import write_table


@pytest.fixture(scope="session")
def stimuli():
    """Synthetic: meaningless sentences are surprising, and those of one category are long."""
    rng = np.random.default_rng(1)
    cells = itertools.product(["<b>", "$x^$", "_life"], ["true", "false", "meaningless"], range(8))
    frame = pd.DataFrame(cells, columns=["category", "truth", "rank"])
    frame.insert(0, "stimulus_id", [f"{row:03d}" for row in frame.index])
    frame["domain"] = np.where(frame["category"] == "_life", "nonmaths", "maths")
    frame["n_words"] = 5 + frame.pop("rank") + 6 * (frame["category"] == "_life")
    frame["n_tokens"] = frame["n_words"] + rng.integers(0, 4, len(frame))
    frame["surprisal_max"] = rng.normal(10, 1, len(frame)) + 8 * (frame["truth"] == "meaningless")
    frame["surprisal_mean"] = rng.normal(4, 0.5, len(frame))
    frame["surprisal_sum"] = frame["surprisal_mean"] * frame["n_tokens"]
    return frame


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="x_features.tsv"):
        write_table(tmp_path / name, frame)
        return tmp_path / name

    return save
