"""Truth by brute force over the 16 sets of rank below 4: a check that owes nothing to a prover.

A set is a number whose bit k says whether it holds the set k. The 16 are closed under the
operations below, and satisfy Mizar's articles xboole_0 and xboole_1.
"""

from functools import reduce

import numpy as np

from mathsnlp_bids.text.conjecture.formulas import QUANTIFIER, VARIABLE, Node, notions, walk

N_SETS = 16
MOST_VARIABLES = 6

_MEANINGS = {
    "k1_xboole_0": lambda: np.int32(0),
    "o_0_0_xboole_0": lambda: np.int32(0),
    "k2_xboole_0": np.bitwise_or,
    "k3_xboole_0": np.bitwise_and,
    "k4_xboole_0": lambda a, b: a & ~b,
    "k5_xboole_0": np.bitwise_xor,
    "v1_xboole_0": lambda a: a == 0,
    "r2_hidden": lambda a, b: (b >> a) & 1 == 1,
    "r1_tarski": lambda a, b: a & ~b == 0,
    "r1_xboole_0": lambda a, b: a & b == 0,
    "r2_xboole_0": lambda a, b: (a & ~b == 0) & (a != b),
    "r3_xboole_0": lambda a, b: (a & ~b == 0) | (b & ~a == 0),
    "$true": lambda: np.True_,
    "=": np.equal,
    "~": np.logical_not,
    "&": lambda *parts: reduce(np.logical_and, parts),
    "|": lambda *parts: reduce(np.logical_or, parts),
    "=>": lambda a, b: ~a | b,
    "<=>": np.equal,
}


def holds(formula: Node) -> bool | None:
    """None if the formula has a notion with no meaning here, or too many variables."""
    variables = sorted({node.name for node in walk(formula) if node.kind == VARIABLE})
    if len(variables) > MOST_VARIABLES or any(n.name not in _MEANINGS for n in notions(formula)):
        return None
    grids = np.meshgrid(
        *[np.arange(N_SETS, dtype=np.int32)] * len(variables), sparse=True, indexing="ij"
    )

    def value(node: Node) -> np.ndarray:
        if node.kind == VARIABLE:
            return grids[variables.index(node.name)]
        if node.kind == QUANTIFIER:
            body = np.array(value(node.children[-1]), ndmin=len(variables))
            axes = tuple(variables.index(variable.name) for variable in node.children[:-1])
            return (np.all if node.name == "!" else np.any)(body, axes, keepdims=True)
        return _MEANINGS[node.name](*map(value, node.children))

    return bool(value(formula).item())
