"""Both methods beside random substitution, with a tenth of Mizar's theorems held out.

python -m benchmarks.conjectures_held_out MIZAR_FOLDER [OUTPUTS_TO_JUDGE]
"""

import random
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from scipy.stats import binomtest

from mathsnlp_bids.resources import available_cpus
from mathsnlp_bids.text.conjecture.formulas import Node, notions, substituted
from mathsnlp_bids.text.conjecture.library import Library, read_library
from mathsnlp_bids.text.conjecture.patterns import identity, pattern
from mathsnlp_bids.text.conjecture.proposals import OUTPUTS_A_SOURCE, Method, learn_methods
from mathsnlp_bids.text.conjecture.prover import HOW_TO_INSTALL, find_prover
from mathsnlp_bids.text.conjecture.verdicts import PROVED, Judge

SEED = 0
TIME_LIMIT = 1


class RandomSubstitution:
    """Replaces one notion by any other of its kind and arity."""

    def __init__(self, library: Library) -> None:
        self._draw = random.Random(SEED)
        self._alike = defaultdict(list)
        for notion in library.frequency:
            self._alike[notion.kind, notion.arity].append(notion)

    def propose(self, sources: Sequence[Node], n: int) -> list[list[Node | None]]:
        return [[self._changed(source) for _ in range(n)] for source in sources]

    def _changed(self, source: Node) -> Node:
        old = self._draw.choice(notions(source))
        others = [new for new in self._alike[old.kind, old.arity] if new != old]
        return substituted(source, {old: self._draw.choice(others or [old])})


def outputs(method: Method, sources: Sequence[Node]) -> list[Node | None]:
    return [formula for row in method.propose(sources, OUTPUTS_A_SOURCE) for formula in row]


def main(folder: Path, n_judged: int) -> None:
    whole = read_library(sorted(folder.glob("*.ax")))
    theorems = [name for name in whole.sources if re.match(r"t\d", name)]
    drawn = random.Random(SEED).sample(theorems, len(theorems) // 10)
    held = {name: whole.sources[name] for name in drawn}
    library = Library((name, f) for name, f in whole.formulas.items() if name not in held)
    wanted = {identity(library.plain(formula)) for formula in held.values()}
    shapes = {pattern(formula).shape for formula in library.sources.values()}
    reachable = sum(pattern(formula).shape in shapes for formula in held.values())
    print(f"{len(held)} theorems held out; {reachable} share a pattern with the rest.")
    judge = Judge(library, find_prover(TIME_LIMIT) or sys.exit(HOW_TO_INSTALL))
    judge.check_library()

    methods: dict[str, Method] = {}
    for name in ("analogy", "sequence"):
        start = time.process_time()
        methods |= learn_methods(library, [name], SEED)
        print(f"{name}: learnt in {time.process_time() - start:.0f} s of one core.", flush=True)
    rows = {}
    for name, method in (methods | {"random": RandomSubstitution(library)}).items():
        made = outputs(method, list(held.values()))
        formed = [library.plain(formula) for formula in made if formula]
        new = list({identity(f): f for f in formed if f not in whole}.values())
        sample = random.Random(SEED).sample(new, n_judged)
        statuses = Counter(v.status for v in judge.verdicts(sample, available_cpus()))
        from_rest = filter(None, outputs(method, list(library.sources.values())))
        found = {identity(library.plain(formula)) for formula in from_rest}
        rows[name] = {
            "outputs": len(made),
            "well-formed": f"{len(formed) / len(made):.1%}",
            "new and distinct": f"{len(new) / len(made):.1%}",
            "judged": dict(statuses),
            "proved, 95% interval": "{:.0%} to {:.0%}".format(
                *binomtest(statuses[PROVED], max(n_judged, 1)).proportion_ci()
            ),
            "rediscovered": f"{len(found & wanted)} of {len(wanted)}",
            "distinct from the rest": len(found),
        }
        print(name, rows[name], flush=True)
    print(pd.DataFrame(rows).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 50)
