"""What a simulated participant hears and answers, and when."""

import numpy as np
import pandas as pd
from scipy.special import gammainc
from scipy.stats import gamma

TASK = "mathsexperts"
SCANS = 200
REPETITION_TIME = 1.5
START_TIME = 0.725
REFLECTION_SECONDS = 4.0
ANSWERS = ("true", "false", "meaningless")

_FIRST_TRIAL_SECONDS = 6.0
_SECONDS_BETWEEN_TRIALS = 19.0
_SHARE_UNANSWERED = 0.02


def sentences_heard(table: pd.DataFrame, runs: int) -> pd.DataFrame:
    """Everyone hears the same sentences: one of each category and truth value a run."""
    return table[table.groupby(["category", "truth"]).cumcount() < runs]


def make_events(
    table: pd.DataFrame, runs: int, knows_maths: bool, rng: np.random.Generator
) -> list[pd.DataFrame]:
    """Each run's events, in an order of the participant's own. Past six runs, sentences repeat."""
    cells = sentences_heard(table, runs).groupby(["category", "truth"])
    orders = np.array([np.resize(rng.permutation(cell.index), runs) for _, cell in cells])
    return [_run_events(table.loc[rng.permutation(rows)], knows_maths, rng) for rows in orders.T]


def _run_events(
    sentences: pd.DataFrame, knows_maths: bool, rng: np.random.Generator
) -> pd.DataFrame:
    count = len(sentences)
    alerts = _FIRST_TRIAL_SECONDS + _SECONDS_BETWEEN_TRIALS * np.arange(count)
    alerts += rng.uniform(-1.5, 1.5, count)
    onsets = alerts + rng.uniform(1, 3, count)
    durations = 0.8 + 0.06 * sentences["text"].str.len().to_numpy()
    responses = onsets + durations + REFLECTION_SECONDS + rng.uniform(0.3, 2, count)
    knows = rng.random(count) < np.where(knows_maths | (sentences["domain"] != "maths"), 0.7, 0.1)
    answers = np.where(knows, sentences["truth"], rng.choice(ANSWERS, count))
    answered = rng.random(count) >= _SHARE_UNANSWERED
    heard = {
        "onset": onsets,
        "duration": durations,
        "trial_type": "sentence",
        "stimulus_id": sentences["stimulus_id"].to_numpy(),
        "answer": np.where(answered, answers, np.array(None)),
    }
    kinds = [
        heard,
        {"onset": alerts, "duration": 0.0, "trial_type": "alert"},
        {"onset": responses[answered], "duration": 0.0, "trial_type": "response"},
    ]
    return pd.concat(map(pd.DataFrame, kinds)).sort_values("onset", ignore_index=True).round(3)


def haemodynamic_responses(onsets: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """(scans, events): SPM's two-gamma response in closed form, so that a long block reaches 1.

    It shares no code with the design builder, and so checks it.
    """

    def step(delay: np.ndarray) -> np.ndarray:
        return gammainc(6, delay.clip(0)) - gammainc(16, delay.clip(0)) / 6

    delay = START_TIME + REPETITION_TIME * np.arange(SCANS)[:, None] - onsets
    impulse = gamma.pdf(delay, 6) - gamma.pdf(delay, 16) / 6
    return np.where(durations > 0, step(delay) - step(delay - durations), impulse) / (1 - 1 / 6)
