"""The stimulus table, with true and false statements of one pattern paired."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from mathsnlp_bids.text.conjecture.formulas import symbols
from mathsnlp_bids.text.conjecture.notation import Notation
from mathsnlp_bids.text.conjecture.patterns import identity, pattern
from mathsnlp_bids.text.conjecture.proposals import Conjecture
from mathsnlp_bids.text.conjecture.tptp import printed
from mathsnlp_bids.text.conjecture.verdicts import PROVED, REFUTED, Verdict

COLUMNS = {
    "stimulus_id": "A digest of the formula, so that a statement keeps its key from run to run",
    "text": "The formula, through the notation table",
    "truth": "true or false by a proof from the library; n/a without one",
    "status": "proved, refuted (its negation is proved), trivial, open or unchecked",
    "pair": "Shared by one proved and one refuted statement of one pattern",
    "pattern": "Shared by statements that differ only in their functions and predicates",
    "method": "analogy or sequence: the method that proposed it first",
    "source": "The library's statement that it was made from",
    "premises": "The library's statements that the proof uses",
    "formula": "The statement in TPTP",
}


def stimulus_id(conjecture: Conjecture) -> str:
    return f"c{_digest(identity(conjecture.formula))}"


def stimulus_table(
    conjectures: Sequence[Conjecture], verdicts: Sequence[Verdict], notation: Notation
) -> pd.DataFrame:
    """A row a conjecture, indexed by its place in `conjectures`: the pairs, then the rest."""
    rows = [
        {
            "stimulus_id": stimulus_id(conjecture),
            "text": notation.sentence(conjecture.formula),
            "truth": None if verdict.truth is None else str(verdict.truth).lower(),
            "status": verdict.status,
            "pattern": f"p{_digest(pattern(conjecture.formula).shape)}",
            "method": conjecture.method,
            "source": conjecture.source,
            "premises": " ".join(verdict.premises) or None,
            "formula": printed(conjecture.formula),
        }
        for conjecture, verdict in zip(conjectures, verdicts, strict=True)
    ]
    table = pd.DataFrame(rows, columns=list(COLUMNS), dtype=object)
    # Notation that leaves an argument unsaid can give a true and a false formula one sentence.
    is_clear = table.groupby("text")["stimulus_id"].transform("size") == 1
    for number, pair in enumerate(_pairs(table[is_clear], conjectures), 1):
        table.loc[list(pair), "pair"] = f"pair{number:0{len(str(len(table)))}}"
    return table.sort_values(["pair", "status", "pattern"], kind="stable")


def _pairs(table: pd.DataFrame, conjectures: Sequence[Conjecture]) -> list[tuple[int, int]]:
    """Each statement at most once; those that differ in the fewest places are paired first."""
    refuted = defaultdict(list)
    for false, shared in table["pattern"][table["status"] == REFUTED].items():
        refuted[shared].append(false)
    spelt = {i: symbols(conjectures[i].formula) for i in table.index}
    candidates = sorted(
        (sum(a != b for a, b in zip(spelt[true], spelt[false], strict=True)), true, false)
        for true, shared in table["pattern"][table["status"] == PROVED].items()
        for false in refuted[shared]
    )
    pairs = []
    taken: set[int] = set()
    for _, true, false in candidates:
        if not taken & {true, false}:
            pairs.append((true, false))
            taken |= {true, false}
    return pairs


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
