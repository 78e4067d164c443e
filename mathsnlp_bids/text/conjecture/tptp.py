"""Reading and printing the first-order languages of TPTP, fof and cnf."""

import re
from functools import cache
from typing import Any, NamedTuple

import lark

from mathsnlp_bids.errors import DataError
from mathsnlp_bids.text.conjecture.formulas import (
    CONNECTIVE,
    EQUALITY,
    FUNCTION,
    MAX_DEPTH,
    PREDICATE,
    QUANTIFIER,
    VARIABLE,
    Node,
    depth,
    free_variables,
    quantified,
)

_GRAMMAR = r"""
start: statement*
statement: LANGUAGE "(" (WORD | QUOTED | NUMBER) "," WORD "," formula ("," note)* ")" "."

?formula: unit | unit BINARY unit -> binary | unit ("&" unit)+ -> all | unit ("|" unit)+ -> any
?unit: "(" formula ")"
     | "~" unit -> negated
     | QUANTIFIER "[" variable ("," variable)* "]" ":" unit -> bound
     | application -> atom
     | term "=" term -> equal
     | term "!=" term -> unequal
?term: application | variable | (NUMBER | DISTINCT) -> value
application: (WORD | QUOTED | DEFINED) ("(" term ("," term)* ")")?
variable: VARIABLE

note: (NOTE | "(" notes ")" | "[" notes "]")+
notes: (note | ",")*

LANGUAGE: /(fof|cnf)\b/
BINARY: "<=>" | "<~>" | "=>" | "<=" | "~|" | "~&"
QUANTIFIER: "!" | "?"
WORD: /[a-z][A-Za-z0-9_]*/
VARIABLE: /[A-Z][A-Za-z0-9_]*/
DEFINED: /\$\$?[a-z][A-Za-z0-9_]*/
QUOTED: /'(?:[^'\\\n]|\\['\\])+'/
DISTINCT: /"(?:[^"\\\n]|\\["\\])*"/
NUMBER: /[+-]?[0-9]+(\/[0-9]+|(\.[0-9]+)?([eE][+-]?[0-9]+)?)/
NOTE: QUOTED | DISTINCT | /[^\s()\[\],'"%\/]+|\/(?!\*)/
%ignore /\s+/
%ignore /%[^\n]*/
%ignore /\/\*(.|\n)*?\*\//
"""
_PLAIN_WHEN_QUOTED = re.compile(r"'[a-z][A-Za-z0-9_]*'")
_REMEDIES = {
    "include": "Remove the 'include', and name that file on the command line.",
    **dict.fromkeys(("tff", "thf", "tcf", "tpi"), "Only untyped formulas, fof and cnf, are read."),
}
# The most entries that one level of a formula keeps on the parser's stack, brackets included.
_STACK_A_LEVEL = 12


class Statement(NamedTuple):
    name: str
    role: str
    formula: Node
    line: int


def _name(token: str) -> str:
    return token[1:-1] if _PLAIN_WHEN_QUOTED.fullmatch(token) else str(token)


class _Builder(lark.Transformer):
    """Builds nodes as the parser goes, with no recursion."""

    def start(self, parts: list[Any]) -> list[Any]:
        return parts

    def binary(self, parts: list[Any]) -> Node:
        return Node(CONNECTIVE, str(parts[1]), (parts[0], parts[2]))

    def all(self, parts: list[Any]) -> Node:
        return Node(CONNECTIVE, "&", tuple(parts))

    def any(self, parts: list[Any]) -> Node:
        return Node(CONNECTIVE, "|", tuple(parts))

    def negated(self, parts: list[Any]) -> Node:
        return Node(CONNECTIVE, "~", tuple(parts))

    def bound(self, parts: list[Any]) -> Node:
        return Node(QUANTIFIER, str(parts[0]), tuple(parts[1:]))

    def atom(self, parts: list[Any]) -> Node:
        return Node(PREDICATE, parts[0].name, parts[0].children)

    def equal(self, parts: list[Any]) -> Node:
        return Node(EQUALITY, "=", tuple(parts))

    def unequal(self, parts: list[Any]) -> Node:
        return self.negated([self.equal(parts)])

    def application(self, parts: list[Any]) -> Node:
        return Node(FUNCTION, _name(parts[0]), tuple(parts[1:]))

    value = application

    def variable(self, parts: list[Any]) -> Node:
        return Node(VARIABLE, str(parts[0]))


@cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", transformer=_Builder())


def parse(text: str, where: object) -> list[Statement]:
    """The statements of a file's text. `where` names the file in messages."""
    parser = _parser().parse_interactive(text)
    token = None
    try:
        for token in parser.iter_parse():
            if len(parser.parser_state.state_stack) > _STACK_A_LEVEL * MAX_DEPTH:
                raise _too_deep(where, token.line)
        found: Any = parser.feed_eof(token)
    except (lark.UnexpectedToken, lark.UnexpectedCharacters) as fault:
        raise DataError(f"{where}, line {fault.line}: {_syntax_fault(fault, text)}") from None
    return [_statement(where, *tree.children[:4]) for tree in found]


def _statement(where: object, language: Any, name: str, role: str, formula: Node) -> Statement:
    if depth(formula) > MAX_DEPTH:
        raise _too_deep(where, language.line)
    free = sorted(free_variables(formula))
    if free and language == "fof":
        raise DataError(
            f"{where}, line {language.line}: the variable {free[0].name} of {name} is not bound. "
            f"Put '! [{free[0].name}] :' before it, and brackets around all that it covers."
        )
    return Statement(_name(name), str(role), quantified("!", free, formula), language.line)


def _too_deep(where: object, line: int | None) -> DataError:
    return DataError(
        f"{where}, line {line}: the formula is nested past the limit of {MAX_DEPTH} levels. "
        "Split it, or leave it out."
    )


def _syntax_fault(fault: Any, text: str) -> str:
    if isinstance(fault, lark.UnexpectedToken) and fault.token.type == "$END":
        return "the file ends inside a formula. Close its brackets, and end it with a full stop."
    rest = text[fault.pos_in_stream : fault.pos_in_stream + 30].partition("\n")[0]
    remedy = _REMEDIES.get(
        rest.partition("(")[0].strip(),
        "A statement reads fof(name, axiom, formula). with brackets around mixed connectives.",
    )
    return f"not valid first-order TPTP at column {fault.column}, {rest!r}. {remedy}"


def printed(node: Node) -> str:
    parts = [printed(child) for child in node.children]
    if node.kind == QUANTIFIER:
        return f"{node.name} [{', '.join(parts[:-1])}] : {parts[-1]}"
    if node.name == "~":
        return f"~ {parts[0]}"
    if node.kind in (CONNECTIVE, EQUALITY):
        return f"({f' {node.name} '.join(parts)})"
    return f"{node.name}({', '.join(parts)})" if parts else node.name


def printed_statement(name: str, role: str, formula: Node) -> str:
    return f"fof({name}, {role}, {printed(formula)}).\n"
