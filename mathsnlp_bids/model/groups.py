"""Who enters each group test, in which group, and with which covariates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mathsnlp_bids.errors import DataError, UsageError, listed, suggest
from mathsnlp_bids.model.expressions import parse_expression
from mathsnlp_bids.model.names import (
    MISSING,
    comparable,
    file_labels,
    find_name,
    levels,
    mostly_numbers,
)
from mathsnlp_bids.model.schema import Group

EVERYONE = "all"


@dataclass(frozen=True)
class Participants:
    """participants.tsv, indexed by label. `not_numbers` says why each text column is text."""

    source: str
    rows: pd.DataFrame
    not_numbers: dict[str, str]


@dataclass(frozen=True)
class GroupTest:
    """`cells` gives each member's group, as an index into `weights`."""

    label: str
    description: str
    cells: pd.Series
    weights: np.ndarray
    covariates: pd.DataFrame

    def among(self, participants: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The members' positions in `participants`, their cells, and their covariates."""
        rows = np.flatnonzero([label in self.cells.index for label in participants])
        members = [participants[row] for row in rows.tolist()]
        values = self.covariates.loc[members]
        values = values.loc[:, values.nunique() > 1]
        if values.shape[1]:
            values = pd.get_dummies(values, drop_first=True)
        return rows, self.cells[members].to_numpy(int), values.to_numpy(float)


def plan_group_tests(
    settings: Group, source: str, table: Participants, included: Sequence[str]
) -> tuple[list[GroupTest], list[str]]:
    """The tests of everyone, each group and each comparison, and warnings."""
    place = f"{source}, [group]"
    warnings = []
    covariates = pd.DataFrame(index=list(included))
    for name in settings.covariates:
        covariates[name] = _covariate(table, _column(table, name, place)).reindex(included)
        if lacking := list(covariates.index[covariates[name].isna()]):
            warnings.append(f"No {name} for {_named(lacking)}: left out of every test.")
    covariates = covariates.dropna()
    one = np.ones(1)
    tests = [GroupTest(EVERYONE, "everyone", pd.Series(0, covariates.index), one, covariates)]
    if settings.by is None:
        return tests, warnings

    column = table.rows[_column(table, settings.by, place)]
    names = levels(column)
    labels = file_labels([EVERYONE, *names.values(), *settings.compare], "group", place)
    membership = column.reindex(covariates.index).map(comparable)
    if lacking := list(membership.index[membership == MISSING]):
        warnings.append(f"No {settings.by} for {_named(lacking)}: in the test of everyone only.")
    for level, name in names.items():
        cells = pd.Series(0, membership.index[membership == level])
        tests.append(GroupTest(labels[name], f"{settings.by} = {name}", cells, one, covariates))
    for label, expression in settings.compare.items():
        weights: dict[str, float] = {}
        for name, weight in parse_expression(expression).items():
            if comparable(name) not in names:
                raise UsageError(
                    f"{place}, compare.{label}: no participant's {settings.by} is '{name}' in "
                    f"{table.source}. {suggest(name, names.values())}"
                )
            weights[comparable(name)] = weights.get(comparable(name), 0) + weight
        cells = membership.map({level: cell for cell, level in enumerate(weights)}).dropna()
        tests.append(GroupTest(label, expression, cells, np.array([*weights.values()]), covariates))
    return tests, warnings


def _named(labels: list[str]) -> str:
    return listed(f"sub-{label}" for label in labels)


def _column(table: Participants, name: str, place: str) -> str:
    if found := find_name(name, table.rows.columns):
        return found
    raise UsageError(
        f"{place}: {table.source} has no column '{name}'. {suggest(name, table.rows.columns)}"
    )


def _covariate(table: Participants, column: str) -> pd.Series:
    values = table.rows[column]
    if pd.api.types.is_float_dtype(values):
        return values
    if mostly_numbers(values):
        raise DataError(f"{table.not_numbers[column]} (It is a covariate.)")
    return values.map(comparable).where(values.notna())
