"""When two formulas are the same statement, and when they share a pattern."""

from typing import NamedTuple

from mathsnlp_bids.text.conjecture.formulas import EQUALITY, QUANTIFIER, VARIABLE, Node, Symbol

# Each equation with two sides of one shape may double the readings that are still tied.
_MOST_TIES = 64

_Numbering = dict[Symbol, int]


class Pattern(NamedTuple):
    """A formula with numbers for its notions, and the notions in the order of their numbers."""

    shape: str
    notions: tuple[Symbol, ...]


def identity(formula: Node) -> str:
    """Equal for tidied formulas that differ only in variables' names and equations' sides."""
    return _spell(formula, [{}], abstract=False)[0]


def pattern(formula: Node) -> Pattern:
    """Its shape is equal for tidied formulas that a one-to-one swap of notions makes the same."""
    shape, numberings = _spell(formula, [{}], abstract=True)
    return Pattern(shape, tuple(symbol for symbol in numberings[0] if symbol.is_notion))


def _spell(
    node: Node, numberings: list[_Numbering], abstract: bool
) -> tuple[str, list[_Numbering]]:
    """The node's first spelling in alphabetical order, and the numberings that give it.

    Symbols are numbered as they are met, which depends on the side of an equation read first.
    """
    symbol = node.symbol
    if node.kind == QUANTIFIER:
        body, numberings = _spell(node.children[-1], numberings, abstract)
        variables = [variable.symbol for variable in node.children[:-1]]
        bound, numberings = _first([(str(sorted(n[v] for v in variables)), n) for n in numberings])
        return f"{node.name}({body}){bound}", numberings

    head = node.name
    if node.kind == VARIABLE or (abstract and symbol.is_notion):
        numberings = [n if symbol in n else n | {symbol: len(n)} for n in numberings]
        head, numberings = _first([(f"#{node.kind[0]}{n[symbol]}", n) for n in numberings])
    readings = []
    for children in (node.children, node.children[::-1])[: 1 + (node.kind == EQUALITY)]:
        parts, tied = [], numberings
        for child in children:
            part, tied = _spell(child, tied, abstract)
            parts.append(part)
        spelling = f"{head}({','.join(parts)})"
        readings += [(spelling, numbering) for numbering in tied]
    return _first(readings)


def _first(readings: list[tuple[str, _Numbering]]) -> tuple[str, list[_Numbering]]:
    if len(readings) == 1:
        return readings[0][0], [readings[0][1]]
    first = min(spelling for spelling, _ in readings)
    tied = {tuple(numbering): numbering for spelling, numbering in readings if spelling == first}
    return first, list(tied.values())[:_MOST_TIES]
