"""A participant's events of all runs, with the stimulus table's columns beside their own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mathsnlp_bids.errors import DataError, UsageError, listed, suggest
from mathsnlp_bids.model.inputs import KEY_COLUMNS, Events, Stimuli
from mathsnlp_bids.model.names import comparable, find_name, spelling


def disagreements(first: pd.Series, second: pd.Series) -> pd.Index:
    """Where two columns with one index both have a value, and not the same one."""
    both = first.notna() & second.notna()
    first, second = first[both], second[both]
    if pd.api.types.is_float_dtype(first) and pd.api.types.is_float_dtype(second):
        return first.index[~np.isclose(first, second, rtol=1e-6, atol=1e-9)]
    return first.index[[comparable(a) != comparable(b) for a, b in zip(first, second, strict=True)]]


class JoinedEvents:
    """Arrays and columns here have one item an event, runs in order."""

    def __init__(self, runs: Sequence[Events], stimuli: Stimuli | None) -> None:
        self._runs = runs
        self._own = _stack(runs)
        self.run = np.repeat(np.arange(len(runs)), [len(events.rows) for events in runs])
        self._line = np.concatenate([events.rows.index for events in runs])
        self.stimuli = _keyed_as(self._own, stimuli) if stimuli else None
        key = self.stimuli.key if self.stimuli else ""
        self.has_key_column = key in self._own
        self.keys = self._own[key] if key in self._own else pd.Series(None, self._own.index, "str")
        self._table = self.stimuli.rows if self.stimuli else pd.DataFrame()
        self._rows = self._table.index.get_indexer(self.keys)
        self.in_table = self._rows >= 0
        for name in self._own:
            if (shared := find_name(name, self._table.columns)) and self.stimuli:
                self._check_agreement(name, shared, self.stimuli.source)

    def __len__(self) -> int:
        return len(self._own)

    @property
    def columns(self) -> list[str]:
        own = [name for name in self._own if not find_name(name, self._table.columns)]
        return [*self._table.columns, *own]

    def place(self, event: int) -> str:
        return f"{self._runs[self.run[event]].source}, line {self._line[event]}"

    def own(self, name: str) -> pd.Series:
        """A column of the events files themselves; all missing where they have none."""
        return self._own[name] if name in self._own else pd.Series(np.nan, self._own.index)

    def resolve(self, name: str, asked_by: str) -> str:
        """The spelling of a column that a model names."""
        if found := find_name(name, self._table.columns) or find_name(name, self._own.columns):
            return found
        searched = self.stimuli.source if self.stimuli else "a stimulus table (none was found)"
        raise UsageError(
            f"{asked_by}: '{name}' is a column neither of the events nor of {searched}. "
            + suggest(name, self.columns)
        )

    def is_from_table(self, column: str) -> bool:
        return column in self._table

    def values(self, column: str) -> pd.Series:
        own = find_name(column, self._own.columns)
        if not self.is_from_table(column):
            return self._own[column]
        values = self._from_table(column)
        return values.astype(object).where(values.notna(), self._own[own]) if own else values

    def possible_values(self, column: str) -> pd.Series:
        """The values of this participant's events, and those of any stimulus."""
        return pd.concat([self.values(column), self._table.get(column)])

    def numbers(self, column: str, asked_by: str) -> np.ndarray:
        for table in (self.stimuli, *self._runs):
            if table and (name := find_name(column, table.not_numbers)):
                raise DataError(f"{table.not_numbers[name]} ({asked_by} needs numbers there.)")
        return self.values(column).to_numpy(dtype=float, na_value=np.nan)

    def require_stimuli(self, needed: np.ndarray, asked_by: str) -> None:
        """Refuse events, among those `needed`, whose stimulus the table lacks."""
        assert self.stimuli
        if not self.has_key_column:
            raise DataError(
                f"{self._runs[0].source}: no column '{self.stimuli.key}' links the events to "
                f"{self.stimuli.source}, which {asked_by} needs. Add that column."
            )
        unknown = np.flatnonzero(needed & self.keys.notna().to_numpy() & ~self.in_table)
        if len(unknown):
            raise DataError(
                f"{self.place(unknown[0])}: {self.stimuli.source} has no row for the stimuli "
                f"{listed(self.keys[unknown].unique())}, which {asked_by} needs. Add them, or "
                "spell the keys alike (keys are text: 007 is not 7)."
            )

    def _from_table(self, column: str) -> pd.Series:
        return pd.Series(self._table[column].array.take(self._rows, allow_fill=True))

    def _check_agreement(self, own: str, shared: str, table: str) -> None:
        theirs = self._from_table(shared)
        for event in disagreements(self._own[own], theirs)[:1]:
            raise DataError(
                f"{self.place(event)}: '{own}' is '{spelling(self._own[own][event])}', but {table} "
                f"has '{spelling(theirs[event])}' for stimulus {self.keys[event]}. Make them "
                "agree, or rename one of the two columns."
            )


def _stack(runs: Sequence[Events]) -> pd.DataFrame:
    """One table of all runs, whose headers may differ in letter case."""
    frames: list[pd.DataFrame] = []
    names: list[str] = []
    for events in runs:
        absent = [name for name in names if name not in events.rows]
        frame = events.rows.rename(columns={c: find_name(c, absent) or c for c in events.rows})
        names += [name for name in frame if name not in names]
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def _keyed_as(events: pd.DataFrame, stimuli: Stimuli) -> Stimuli:
    """The table indexed by its other key, where the events carry only that one."""
    for key in KEY_COLUMNS:
        if stimuli.key not in events and key in events and key in stimuli.rows:
            rows = stimuli.rows
            if rows[key].isna().any() or rows[key].duplicated().any():
                raise DataError(
                    f"{stimuli.source}: the events are linked by '{key}', which is empty or "
                    f"repeated for {listed(rows.index[rows[key].isna() | rows[key].duplicated()])}."
                    " Give every row its own."
                )
            return replace(stimuli, rows=rows.reset_index().set_index(key))
    return stimuli
