"""The dataset as a whole: its description and its participants.tsv."""

import re
from pathlib import Path

import pandas as pd

from mathsnlp_bids.errors import DataError, NotBidsError, listed
from mathsnlp_bids.files import read_json
from mathsnlp_bids.model.groups import Participants
from mathsnlp_bids.tables import read_table

_KEY = "participant_id"


def check_dataset(bids_dir: Path) -> bool:
    """Refuse a folder that is not a BIDS dataset, and return whether its data is synthetic."""
    description = bids_dir / "dataset_description.json"
    if not description.is_file():
        cause = "it has no dataset_description.json" if bids_dir.is_dir() else "no such folder"
        raise NotBidsError(f"{bids_dir}: not a BIDS dataset ({cause}). Name the dataset's root.")
    keywords = read_json(description, NotBidsError).get("Keywords")
    return isinstance(keywords, list) and "synthetic" in keywords


def read_participants(bids_dir: Path) -> Participants:
    """With no rows and no columns where the dataset has no such file."""
    path = bids_dir / "participants.tsv"
    if not path.exists():
        return Participants(f"{path} (which does not exist)", pd.DataFrame(), {})
    table = read_table(path, [_KEY])
    table.check_key(_KEY)
    rows = table.typed(text=[_KEY])
    labels = rows[_KEY].str.replace(re.compile("^sub-", re.IGNORECASE), "", regex=True)
    if labels.duplicated().any():
        raise DataError(f"{path}: {listed(labels[labels.duplicated()])} has two rows. Keep one.")
    return Participants(str(path), rows.drop(columns=_KEY).set_index(labels), table.why_text(rows))
