"""The library's statements that are most likely to help with a conjecture."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from mathsnlp_bids.text.conjecture.formulas import (
    EQUALITY,
    VARIABLE,
    Node,
    Symbol,
    notions,
    symbols,
    walk,
)
from mathsnlp_bids.text.conjecture.library import Library

DEFINITIONS_A_NOTION = 2
EXAMPLES = 4
_EQUALS = Symbol(EQUALITY, "=", 2)


class Premises:
    """Three ways to choose at most `n` premises, by name."""

    def __init__(self, library: Library) -> None:
        self._names = list(library.formulas)
        self._notions = {name: notions(formula) for name, formula in library.formulas.items()}
        self._vectoriser = TfidfVectorizer(analyzer=_features, sublinear_tf=True)
        self._vectors = self._vectoriser.fit_transform(library.formulas.values())
        self._by_size = sorted(self._names, key=lambda name: len(symbols(library.formulas[name])))
        self._examples = [n for n in self._by_size if library.formulas[n].name == "?"][:EXAMPLES]
        self._definitions = defaultdict(list)
        for name in self._by_size:
            for defined in _defined(library.formulas[name]):
                self._definitions[defined].append(name)
        for defined, names in self._definitions.items():
            # The definition with the fewest other notions leads most quickly to the primitives.
            names.sort(key=lambda name: len(set(self._notions[name]) - {defined}))
            del names[DEFINITIONS_A_NOTION:]

    def similar(self, formula: Node, n: int) -> list[str]:
        similarity = (self._vectors @ self._vectoriser.transform([formula]).T).toarray().ravel()
        return [self._names[i] for i in np.argsort(-similarity, kind="stable")[:n]]

    def defining(self, formula: Node, n: int) -> list[str]:
        """The definitions of the formula's notions and of equality, then of theirs, and so on."""
        reached = [*notions(formula), _EQUALS]
        chosen: dict[str, None] = {}
        for notion in reached:
            for name in self._definitions.get(notion, ()):
                chosen[name] = None
                reached += [other for other in self._notions[name] if other not in reached]
            if len(chosen) >= n:
                break
        return list(chosen)[:n]

    def elementary(self, formula: Node, n: int) -> list[str]:
        """Some of both, and the shortest statements on their notions, which supply examples."""
        related = [*self.defining(formula, n // 8), *self.similar(formula, n // 4), *self._examples]
        reached = {notion for name in related for notion in self._notions[name]}
        short = [name for name in self._by_size if reached.issuperset(self._notions[name])]
        return list(dict.fromkeys([*related, *short]))[:n]


def _features(formula: Node) -> list[str]:
    """Each notion, alone and with each symbol right under it."""
    features = []
    for node in walk(formula):
        if node.symbol.is_notion or node.kind == EQUALITY:
            features.append(node.name)
            features += [f"{node.name} {c.name}" for c in node.children if c.kind != VARIABLE]
    return features


def _defined(formula: Node) -> Iterator[Symbol]:
    """The notions that the formula's conclusion states, for any arguments, in other terms."""

    def is_general(node: Node) -> bool:
        return len({c for c in node.children if c.kind == VARIABLE}) == len(node.children)

    while formula.name in ("!", "=>"):
        # Extensionality, which has only this one direction, says what equality is.
        last = formula.children[-1]
        if last.kind == EQUALITY and is_general(last) and formula.children[0].name == "!":
            yield _EQUALS
        formula = last
    if formula.name in ("<=>", "="):
        side, other = formula.children
        if side.kind == EQUALITY and side.children[0].kind == VARIABLE and not is_general(side):
            side = side.children[1]
        is_nameable = side.symbol.is_notion or side.kind == EQUALITY
        if is_nameable and is_general(side) and side.symbol not in notions(other):
            yield side.symbol
