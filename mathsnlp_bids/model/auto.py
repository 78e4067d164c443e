"""The default model, written as ordinary TOML for the events and features at hand."""

from collections.abc import Sequence
from typing import Any

import tomli_w

from mathsnlp_bids.errors import UsageError, listed
from mathsnlp_bids.model.components import principal_components
from mathsnlp_bids.model.events import JoinedEvents
from mathsnlp_bids.model.inputs import Events, Stimuli
from mathsnlp_bids.model.names import comparable, find_name, find_names, levels

_EMBEDDING = "glove_dim*"
_SURPRISAL = "surprisal_max"

STARTING_MODEL = """\
name = "mine"

[[condition]]
name = "Trial"
# where = { column = "value" }   # without it, every event
# by = ["column"]                # one condition for each value
# modulators = ["column"]
"""


def write_auto_model(runs: Sequence[Events], stimuli: Stimuli | None) -> tuple[str, list[str]]:
    """The model's TOML, and a note on what it left unused."""
    events = JoinedEvents(runs, stimuli)
    kinds = events.own("trial_type")
    if kinds.isna().all():
        raise UsageError(
            f"{runs[0].source}: the events have no trial_type, so the default model has no "
            f"conditions. Their columns are {listed(runs[0].rows.columns, 20)}. Save this as "
            f"mine.toml, edit it, and pass --model mine.toml:\n\n{STARTING_MODEL}"
        )
    with_stimuli = {comparable(kind) for kind in kinds[events.in_table]}
    components, modulators, used = _features(events.stimuli if with_stimuli else None)
    text = tomli_w.dumps({"name": "auto", **({"components": components} if components else {})})
    for level, name in levels(kinds).items():
        text += "\n[[condition]]\n" + tomli_w.dumps({"name": name})
        text += "where = { " + tomli_w.dumps({"trial_type": name}).strip() + " }\n"
        if modulators and level in with_stimuli:
            text += "modulators = [" + ", ".join(f'"{column}"' for column in modulators) + "]\n"
    tables = [run.rows for run in runs] + ([stimuli.rows] if stimuli else [])
    numeric = dict.fromkeys(
        column
        for table in tables
        for column in table.select_dtypes("number")
        if table[column].notna().any()
    )
    unused = [c for c in numeric if c not in (*used, "onset", "duration", "trial_type")]
    notes = []
    if unused:
        notes.append(
            f"The default model leaves these numeric columns unused: {listed(unused, 12)}. "
            "To test one, list it under 'modulators' in a model file."
        )
    if stimuli and not with_stimuli:
        notes.append(f"No event has a {stimuli.key} of {stimuli.source}, so no feature is used.")
    return "# The default model. Copy it, rename it and pass it to --model.\n" + text, notes


def _features(stimuli: Stimuli | None) -> tuple[dict[str, Any], list[str], list[str]]:
    """The components to define, the modulators, and the columns that those use."""
    if stimuli is None:
        return {}, [], []
    columns = list(stimuli.rows.columns)
    components, modulators, used = {}, [], find_names(_EMBEDDING, columns)
    count = 3 if used else 0
    if used and all(map(stimuli.is_numeric, used)):
        count = len(principal_components(stimuli.rows[used].to_numpy(float), 3)[1])
    if count:
        is_free = not any(find_name(f"pc{number}", columns) for number in (1, 2, 3))
        prefix = "pc" if is_free else "embedding_pc"
        components[prefix] = {"of": _EMBEDDING, "n": count}
        modulators = [f"{prefix}{number + 1}" for number in range(count)]
    if surprisal := find_name(_SURPRISAL, columns):
        modulators.append(_SURPRISAL)
        used.append(surprisal)
    return components, modulators, used
