import pandas as pd
import pytest
from scipy import stats

from mathsnlp_bids.dataset.answers import is_synthetic, read_answers
from mathsnlp_bids.errors import MathsnlpError
from mathsnlp_bids.text.assess import people
from mathsnlp_bids.text.assess.stimuli import read_stimuli

HEADER = "participant_id group stimulus_id answer"


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines).replace(" ", "\t") + "\n")
    return path


@pytest.fixture
def shares(stimuli, saved):
    scored = read_stimuli(saved(stimuli), None, None, [])

    def of(source, codes=(), task=None):
        notes = []
        answers = read_answers(source, "stimulus_id", "answer", None, task, notes)
        meanings = people.answer_meanings(list(codes))
        found = people.share_not_true(answers, meanings, scored, source, notes)
        by_cell = found.set_index(["group", "stimulus_id"])["share_not_true"]
        return by_cell.to_dict(), " ".join(notes)

    return of


@pytest.fixture
def dataset(tmp_path):
    root = tmp_path / "bids"
    write(root / "dataset_description.json", '{"Name":"Synthetic_speech"}')
    write(root / "participants.tsv", "participant_id group", "sub-10 novice", "sub-2 expert")
    return root


def test_each_person_counts_once_and_silence_not_at_all(shares, tmp_path):
    rows = ["a x 001 TRUE", "a x 001 true", "a x 001 true", "b x 001 meaningless", "c x 001 n/a"]
    found, notes = shares(write(tmp_path / "a.tsv", HEADER, *rows, "d y 001 Faux", "d y 1 true"))
    assert found == pytest.approx({("x", "001"): 1 / 2, ("y", "001"): 1, ("all", "001"): 2 / 3})
    assert "no answer are left out: 1 of 6" in notes
    assert "not in the table are left out: 1." in notes


def test_button_numbers_take_the_meaning_that_the_user_gives(shares, tmp_path):
    path = write(tmp_path / "a.tsv", HEADER, "a x 001 1", "b x 001 2.0", "c x 001 2", "d x 001 0")
    assert shares(path, ["1=true", "2=false", "0=n/a"])[0] == pytest.approx({("x", "001"): 2 / 3})


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([HEADER, "a x 001 true", "a x 002 maybe"], "line 3: unknown answer 'maybe'"),
        ([HEADER, "a x 001 1"], "--answer-codes"),
        ([HEADER, "a x 001 n/a"], "every answer"),
        ([HEADER, "a x 7 true"], r"none of its stimuli \(7\)"),
        ([HEADER, "a x 001 true", "a y 002 true"], "group differs"),
        ([HEADER, "n/a x 001 true"], "line 2: 'participant_id' is empty"),
        ([HEADER], "no answers"),
        (["participant_id stimulus_id key", "a 001 true"], "--answer-column"),
        (["stimulus_id answer", "001 true"], "no column 'participant_id'"),
    ],
)
def test_faulty_answers(shares, tmp_path, lines, message):
    with pytest.raises(MathsnlpError, match=message):
        shares(write(tmp_path / "a.tsv", *lines))


def test_answers_in_events_go_to_their_participant_group_and_task(shares, dataset):
    header = "onset stimulus_id answer"
    write(dataset / "sub-2/func/sub-2_task-a_events.tsv", header, "0 n/a n/a", "1 001 true")
    write(dataset / "sub-2/func/sub-2_task-ab_events.tsv", header, "1 001 false")
    write(
        dataset / "sub-10/ses-1/beh/sub-10_ses-1_task-a_beh.tsv", header, "1 001 n/a", "2 001 false"
    )
    found, notes = shares(dataset, task="a")
    assert found == {("expert", "001"): 0, ("novice", "001"): 1, ("all", "001"): 0.5}
    assert not notes
    assert not is_synthetic(dataset)


def test_an_answer_on_its_own_row_goes_to_the_stimulus_before_it(shares, dataset):
    rows = ["1 001 n/a", "10 002 n/a", "20 003 n/a", "5 n/a true", "25 n/a false"]
    write(dataset / "sub-2/func/sub-2_task-a_events.tsv", "onset stimulus_id answer", *rows)
    found, notes = shares(dataset)
    assert found == {("expert", "001"): 0, ("expert", "003"): 1}
    assert "last stimulus before it" in notes
    assert "1 of 3" in notes


def test_a_dataset_without_answers(shares, dataset):
    with pytest.raises(MathsnlpError, match="not a BIDS dataset"):
        shares(dataset.parent)
    with pytest.raises(MathsnlpError, match="no participant has an events file"):
        shares(dataset)
    write(dataset / "sub-2/func/sub-2_task-a_events.tsv", "onset stimulus_id key", "1 001 true")
    with pytest.raises(MathsnlpError, match="has the columns onset, stimulus_id, key"):
        shares(dataset)


def test_correlations_worked_on_paper():
    # Deviations (-2, -1, 0, 1, 2) and (-2, 0, -1, 2, 1): r = 8 / 10.
    one = pd.DataFrame({"score": range(5), "share_not_true": [0, 0.5, 0.25, 1, 0.75]})
    both = pd.concat([one.assign(group="x"), one.assign(group="y", score=-one["score"])])
    result = people.correlations(both.assign(truth="true", n_participants=4), [])
    p = 2 * stats.t.sf(0.8 * (3 / 0.36) ** 0.5, 3)
    assert list(result["r"]) == pytest.approx([0.8, -0.8])
    assert list(result["p"]) == pytest.approx([p, p])
    assert list(result["p_holm"]) == pytest.approx([2 * p, 2 * p])
