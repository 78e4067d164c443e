"""Classes of characters that share their neighbours, and the one that behaves as digits do."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster import hierarchy

from mathsnlp_bids.text.numerals.counting import Counts

PAPER_CHARACTERS = 40
PAPER_CLASSES = 4
DIGIT_CLASS = "digit"
# Smaller groups of markup and brackets, such as *=: and }]), are associated with themselves too.
MIN_DIGITS = 5
MIN_PAIRS = 100
_TOO_RARE_TO_TELL = 5


@dataclass(frozen=True)
class Classes:
    """The most frequent characters: their association, Ward's tree and each one's class."""

    characters: list[str]
    association: np.ndarray
    tree: np.ndarray
    labels: np.ndarray

    @property
    def names(self) -> list[str]:
        return sorted(set(self.labels.tolist()))

    @property
    def digits(self) -> list[str]:
        return [self.characters[i] for i in np.flatnonzero(self.labels == DIGIT_CLASS)]

    def class_association(self) -> np.ndarray:
        """The mean association of each class (rows, in the order of `names`) with the next."""
        shares = np.array([self.labels == name for name in self.names], dtype=float)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares @ self.association @ shares.T


def normalised_pmi(
    together: np.ndarray, first: np.ndarray, second: np.ndarray, total: int
) -> np.ndarray:
    """From counts (m, n), (m,) and (n,): -1 if never together, 0 if independent, 1 if always."""
    joint = together / total
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.log(joint / np.outer(first / total, second / total)) / -np.log(joint)
    return np.where(together > 0, scores, -1.0)


def context_vectors(association: np.ndarray) -> np.ndarray:
    """A row a character: its association with each left neighbour, then with each right one."""
    return np.hstack([association.T, association])


def find_classes(counts: Counts) -> Classes:
    """Cluster the paper's 40 characters, or the fewest more that complete the digit class."""

    def doubled_digits(found: Classes) -> int:
        return int((found.association.diagonal()[found.labels == DIGIT_CLASS] > 0).sum())

    n = len(counts.characters)
    sizes = [*range(PAPER_CHARACTERS, n, 5), n]
    return max((_classes(counts, size) for size in sizes), key=doubled_digits)


def _classes(counts: Counts, size: int) -> Classes:
    singles, pairs = counts.singles[:size], counts.pairs[:size, :size]
    association = normalised_pmi(pairs, singles, singles, counts.total)
    tree = hierarchy.linkage(context_vectors(association), "ward")
    branches = [node.pre_order() for node in hierarchy.to_tree(tree, rd=True)[1][:-1]]
    digits = max((_digits_of(each, pairs, association) for each in branches), key=len)

    clusters = hierarchy.fcluster(tree, PAPER_CLASSES, "maxclust")
    others = dict.fromkeys(clusters[i] for i in range(size) if i not in digits)
    names = {cluster: f"other{number}" for number, cluster in enumerate(others, 1)}
    labels = [DIGIT_CLASS if i in digits else names[clusters[i]] for i in range(size)]
    return Classes(counts.characters[:size], association, tree, np.array(labels))


def _digits_of(branch: list[int], pairs: np.ndarray, association: np.ndarray) -> list[int]:
    """The branch, less a stray member, if it is associated with itself; else nothing."""
    within, counted = association[np.ix_(branch, branch)], pairs[np.ix_(branch, branch)]
    attracts = (np.median(within, axis=0) > 0) & (np.median(within, axis=1) > 0)
    expected = counted.sum(axis=0) * counted.sum(axis=1) / max(counted.sum(), 1)
    doubles = (counted.diagonal() > 0) | (expected < _TOO_RARE_TO_TELL)
    members = [member for member, fits in zip(branch, attracts & doubles, strict=True) if fits]
    # Digits stand in for one another, so they double about as often as chance has it. Markup such
    # as == does little else, and the letters of a quoted script hardly ever do.
    is_mixed = expected.sum() / 2 < counted.trace() < counted.sum() / 2
    is_large = len(members) >= max(MIN_DIGITS, len(branch) - 1) and counted.sum() >= MIN_PAIRS
    return members if is_mixed and is_large else []
