"""The statements that are taken as true, from one or more TPTP files."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from mathsnlp_bids.errors import DataError, listed, suggest
from mathsnlp_bids.files import read_text
from mathsnlp_bids.progress import progress
from mathsnlp_bids.text.conjecture.formulas import (
    EQUALITY,
    PREDICATE,
    Node,
    Symbol,
    notions,
    substituted,
    symbols,
    tidied,
)
from mathsnlp_bids.text.conjecture.patterns import identity
from mathsnlp_bids.text.conjecture.tptp import Statement, parse

MAX_FILE_BYTES = 128 * 2**20
MAX_SYMBOLS = 20_000
# Longer statements serve as premises only: they make poor stimuli, and are costly to learn from.
MAX_SOURCE_SYMBOLS = 80

_TRUE_ROLES = (
    *("axiom", "hypothesis", "definition", "assumption"),
    *("lemma", "theorem", "corollary", "plain"),
)
_OTHER_ROLES = ("conjecture", "negated_conjecture", "question", "unknown")

log = logging.getLogger(__name__)


class Library:
    """Tidied formulas by name, each statement once."""

    def __init__(self, named: Iterable[tuple[str, Node]]) -> None:
        distinct: dict[str | Node, tuple[str, Node]] = {}
        for name, formula in named:
            formula = tidied(formula)
            if formula.name != "$true":
                key = identity(formula) if _is_short(formula) else formula
                distinct.setdefault(key, (name, formula))
        self.formulas = dict(distinct.values())
        self.sources = {n: f for n, f in self.formulas.items() if _is_short(f) and notions(f)}
        self.frequency = Counter(n for formula in self.formulas.values() for n in notions(formula))
        self.synonyms = self._find_synonyms()
        renamed = [f for f in self.sources.values() if self.synonyms.keys() & notions(f)]
        self._identities = {*distinct, *(identity(self.plain(formula)) for formula in renamed)}

    def __contains__(self, formula: Node) -> bool:
        return identity(self.plain(formula)) in self._identities

    def plain(self, formula: Node) -> Node:
        """The tidied formula, with the commoner name for a constant that has two."""
        return substituted(tidied(formula), self.synonyms)

    def _find_synonyms(self) -> dict[Symbol, Symbol]:
        synonyms = {}
        for formula in self.formulas.values():
            if formula.kind == EQUALITY and len(symbols(formula)) == len(notions(formula)) + 1 == 3:
                rare, common = sorted(notions(formula), key=lambda n: (self.frequency[n], n))
                if rare.arity == common.arity == 0:
                    synonyms[rare] = common
        return synonyms


def _is_short(formula: Node) -> bool:
    return len(symbols(formula)) <= MAX_SOURCE_SYMBOLS


def read_library(paths: Sequence[Path]) -> Library:
    named: dict[str, Node] = {}
    uses: dict[str, tuple[Symbol, str]] = {}
    unproved = []
    with progress("Reading the library", len(paths)) as advance:
        for path in paths:
            for statement in parse(read_text(path, MAX_FILE_BYTES), path):
                if statement.role in _OTHER_ROLES:
                    unproved.append(statement.name)
                    continue
                _check(statement, f"{path}, line {statement.line}", uses)
                name, copy = statement.name, 1
                while named.setdefault(name, statement.formula) != statement.formula:
                    name, copy = f"{path.name}:{statement.line}:{statement.name}", copy + 1
                    name += f":{copy}" * (copy > 2)
            advance(1)
    if unproved:
        log.warning("Left out, as their role does not say that they hold: %s.", listed(unproved))
    library = Library(named.items())
    if not library.sources:
        raise DataError(
            f"{listed(paths)}: there is no axiom or theorem to start from. One needs a function or "
            f"a predicate, and at most {MAX_SOURCE_SYMBOLS} symbols."
        )
    return library


def _check(statement: Statement, place: str, uses: dict[str, tuple[Symbol, str]]) -> None:
    if statement.role not in _TRUE_ROLES:
        hint = suggest(statement.role, (*_TRUE_ROLES, *_OTHER_ROLES))
        raise DataError(f"{place}: '{statement.role}' is not a role. {hint}")
    if len(symbols(statement.formula)) > MAX_SYMBOLS:
        raise DataError(f"{place}: the formula has more than the limit of {MAX_SYMBOLS:,} symbols.")
    for kind, name, arity in symbols(statement.formula):
        if name[0] == "$" and (name not in ("$true", "$false") or kind != PREDICATE or arity):
            raise DataError(f"{place}: of TPTP's own symbols, only $true and $false are read.")
    for notion in notions(statement.formula):
        first, first_place = uses.setdefault(notion.name, (notion, place))
        if first != notion:
            raise DataError(
                f"{place}: {notion.name} is a {notion.kind} of {notion.arity} argument(s) here, "
                f"but a {first.kind} of {first.arity} in {first_place}. Rename one of them."
            )
