"""The ways in which participants may be exchanged under the null hypothesis."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mathsnlp_bids.glm.group_fit import TOLERANCE, GroupDesign


@dataclass(frozen=True)
class Rearrangements:
    """Row i of the design gets `signs[r, i]` times the data of participant `orders[r, i]`.

    The first rearrangement leaves the data as it is.
    """

    orders: np.ndarray
    signs: np.ndarray
    exact: bool


def flips_signs(design: GroupDesign) -> bool:
    """Relabelling cannot test a mean, so a contrast that is not a difference flips signs."""
    return bool(abs(np.sum(design.weights)) > TOLERANCE * np.abs(design.weights).max())


def rearrangements(design: GroupDesign, most: int, seed: int) -> Rearrangements:
    """All that differ, if there are at most `most`; else the data as it is and `most` at random.

    Tests cover both tails, so of two rearrangements that mirror each other only one is listed.
    """
    n, rng = len(design.cells), np.random.default_rng(seed)
    unmoved = np.arange(n, dtype=np.int32)
    if flips_signs(design):
        if exact := 2 ** (n - 1) <= most:
            flipped = (np.arange(2 ** (n - 1))[:, None] >> unmoved) & 1
        else:
            flipped = np.vstack([np.zeros(n), rng.integers(2, size=(most, n))])
        signs = (1 - 2 * flipped).astype(np.float32)
        return Rearrangements(np.tile(unmoved, (len(signs), 1)), signs, exact)

    x = design.matrix()
    _, kind, counts = np.unique(x, axis=0, return_inverse=True, return_counts=True)
    sizes = counts.tolist()
    mirrored = x.shape[1] == 2 and sizes[0] == sizes[-1]
    distinct = math.factorial(n) // math.prod(map(math.factorial, sizes)) // (1 + mirrored)
    if exact := distinct <= most:
        rows = np.argsort(kind.ravel(), kind="stable")
        orders = np.empty((distinct, n), dtype=np.int32)
        orders[:, rows] = list(itertools.islice(_deals(rows.tolist(), sizes), distinct))
    else:
        orders = np.vstack([unmoved, rng.permuted(np.tile(unmoved, (most, 1)), axis=1)])
    return Rearrangements(orders, np.ones(orders.shape, dtype=np.float32), exact)


def _deals(people: list[int], sizes: list[int]) -> Iterator[list[int]]:
    """Every split into hands of these sizes; those with people[0] in the first hand come first."""
    if len(sizes) == 1:
        yield people
        return
    for hand in itertools.combinations(people, sizes[0]):
        for rest in _deals([person for person in people if person not in hand], sizes[1:]):
            yield [*hand, *rest]
