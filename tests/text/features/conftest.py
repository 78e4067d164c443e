import pytest

from mathsnlp_bids.cli.companion import main
from mathsnlp_bids.tables import read_table
from tests.text import models


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


@pytest.fixture(scope="session")
def causal(tmp_path_factory):
    return models.tiny_causal(tmp_path_factory.mktemp("causal"))


@pytest.fixture(scope="session")
def masked(tmp_path_factory):
    return models.tiny_masked(tmp_path_factory.mktemp("masked"))


@pytest.fixture
def features(tmp_path):
    """Run the command on sentences or on a table's text. Returns the table, or the exit code."""

    def run(stimuli, *options):
        if not isinstance(stimuli, str):
            rows = (f"s{number}\t{text}\n" for number, text in enumerate(stimuli))
            stimuli = "stimulus_id\ttext\n" + "".join(rows)
        source, output = tmp_path / "stimuli.tsv", tmp_path / "out" / "x_features.tsv"
        source.write_text(stimuli, encoding="utf-8")
        code = main(["features", str(source), "-o", str(output), *map(str, options)])
        if code:
            assert not output.parent.exists()
        return code or read_table(output).typed().reset_index(drop=True)

    return run
