"""New, well-formed statements from each method, best first."""

import logging
import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from mathsnlp_bids.text.conjecture.analogy import Analogy
from mathsnlp_bids.text.conjecture.formulas import Node
from mathsnlp_bids.text.conjecture.library import Library
from mathsnlp_bids.text.conjecture.patterns import identity

OUTPUTS_A_SOURCE = 6
# Several conjectures from one source are what makes matched pairs.
_CONJECTURES_A_SOURCE = 2

log = logging.getLogger(__name__)


class Method(Protocol):
    def propose(self, sources: Sequence[Node], n: int) -> list[list[Node | None]]: ...


class Conjecture(NamedTuple):
    formula: Node
    source: str
    method: str


def learn_methods(library: Library, names: Sequence[str], seed: int) -> dict[str, Method]:
    methods: dict[str, Method] = {}
    if "analogy" in names:
        methods["analogy"] = Analogy(library, seed)
    if "sequence" in names:
        # torch takes seconds to load.
        from mathsnlp_bids.text.conjecture.sequence import Translator, pattern_pairs

        if pairs := pattern_pairs(library, seed):
            methods["sequence"] = Translator(library, pairs, seed)
        else:
            log.warning("No two statements share a pattern, so the sequence model is left out.")
    return methods


def propose(
    library: Library, methods: Mapping[str, Method], most: int, seed: int
) -> list[Conjecture]:
    """Every source's first outputs, then its second, and so on. A large library is sampled."""
    names = random.Random(seed).sample(list(library.sources), len(library.sources))
    n_at_once = -(-most // _CONJECTURES_A_SOURCE)
    found: dict[str, Conjecture] = {}
    for start in range(0, len(names), n_at_once):
        drawn = names[start : start + n_at_once]
        sources = [library.sources[name] for name in drawn]
        outputs = [
            (rank, Conjecture(library.plain(formula), name, method_name))
            for method_name, method in methods.items()
            for name, row in zip(drawn, method.propose(sources, OUTPUTS_A_SOURCE), strict=True)
            for rank, formula in enumerate(row)
            if formula is not None
        ]
        for _, conjecture in sorted(outputs, key=lambda output: output[0]):
            if conjecture.formula not in library:
                found.setdefault(identity(conjecture.formula), conjecture)
        if len(found) >= most:
            break
    return list(found.values())[:most]
