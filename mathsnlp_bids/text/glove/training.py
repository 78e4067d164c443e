"""AdaGrad on GloVe's weighted least squares.

The loss is the sum over pairs of f(X) (w·c + b + b' - ln X)² / 2, with f(X) = min(1, X/x_max)^0.75.

Threads work on blocks of pairs that share no word (Gemulla et al.'s stratified descent). They
need no lock and never race, so any number of them gives the same vectors; and a block's words fit
in a core's own cache, which is where the speed comes from.
"""

from concurrent.futures import Executor
from dataclasses import dataclass

import numba
import numpy as np

from mathsnlp_bids.progress import progress
from mathsnlp_bids.text.glove.shelf import Key, Shelf

ALPHA = 0.75
LEARNING_RATE = 0.05
EXAMPLE = np.dtype(
    [("word", np.uint32), ("context", np.uint32), ("target", np.float32), ("weight", np.float32)]
)

_WORDS_A_GROUP = 400
_MOST_GROUPS = 128
_LANES = 32  # floats that one turn of a vectorised loop handles


def groups_for(n_words: int) -> int:
    return min(-(-n_words // _WORDS_A_GROUP), _MOST_GROUPS)


@dataclass(frozen=True)
class Fit:
    """Arrays are (words, 2, ...): each word as a word, then as a context."""

    vectors: np.ndarray
    biases: np.ndarray
    losses: list[float]  # an epoch's mean over the matrix's filled cells, as each was met
    n_cells: int


def train(
    pairs: Shelf,
    examples: Shelf,
    n_words: int,
    n_groups: int,
    threads: Executor,
    *,
    dimensions: int,
    epochs: int,
    x_max: float,
    seed: int,
) -> Fit:
    """Fit the counts in `pairs`, which move to `examples` on the way."""
    ranks, group_size = np.arange(n_words), -(-n_words // n_groups)
    slots = (ranks % n_groups * group_size + ranks // n_groups).astype(np.uint32)
    rounds = [
        [(a, b) for a in range(n_groups) if a <= (b := (total - a) % n_groups)]
        for total in range(n_groups)
    ]

    def prepare(key: Key) -> int:
        block = np.concatenate([pairs.take(side) for side in sorted({key, key[::-1]})])
        block = block.take(np.random.default_rng([seed, *key]).permutation(len(block)))
        made, counts = np.empty(len(block), EXAMPLE), block["count"].copy()
        made["word"], made["context"] = slots[block["word"]], slots[block["context"]]
        made["target"], made["weight"] = np.log(counts), np.minimum(counts / x_max, 1) ** ALPHA
        examples.add(key, made)
        return 2 * len(block) - int(np.count_nonzero(block["word"] == block["context"]))

    n_cells = sum(threads.map(prepare, [key for keys in rounds for key in keys]))

    random = np.random.default_rng(seed)
    width = -(-dimensions // _LANES) * _LANES
    # For each slot and role: the values, then their sums of squared gradients. Padding stays 0.
    vectors = _aligned_zeros((n_groups * group_size, 2, 2, width))
    biases = np.ones((n_groups * group_size, 2, 2), np.float32)
    vectors[:, :, 1] = 1
    start = (random.random((n_words, 2, dimensions + 1), np.float32) - 0.5) / dimensions
    vectors[slots, :, 0, :dimensions], biases[slots, :, 0] = start[..., :-1], start[..., -1]

    def visit(key: Key) -> float:
        return _descend(examples.read(key), vectors.reshape(-1), biases.reshape(-1))

    losses = []
    with progress("Training", epochs * n_groups) as advance:
        for _ in range(epochs):
            loss = 0.0
            for number in random.permutation(n_groups):
                loss += sum(threads.map(visit, rounds[number]))
                advance(1)
            losses.append(loss / max(n_cells, 1))
    return Fit(vectors[slots, :, 0, :dimensions], biases[slots, :, 0], losses, n_cells)


def _aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Floats that start on a cache line, so that no load straddles two."""
    size = int(np.prod(shape))
    room = np.zeros(size + 16, np.float32)
    start = -room.ctypes.data % 64 // 4
    return room[start : start + size].reshape(shape)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _descend(examples: np.ndarray, vectors: np.ndarray, biases: np.ndarray) -> float:
    """One pass over a block, which returns its loss."""
    # Places are unsigned: numba's check for negative ones would stop the loops from vectorising.
    width, one, two = np.uint64(len(vectors) // len(biases)), np.uint64(1), np.uint64(2)
    loss = 0.0
    for example in examples:
        first, second = np.uint64(example["word"]), np.uint64(example["context"])
        # A pair stands for both of its cells in the symmetric matrix.
        for _ in range(1 if first == second else 2):
            word, context = first * two * two, (second * two + one) * two
            w, c = word * width, context * width
            error = biases[word] + biases[context] - example["target"]
            for d in range(width):
                error += vectors[w + d] * vectors[c + d]
            gradient = example["weight"] * error
            loss += 0.5 * gradient * error
            rate = np.float32(LEARNING_RATE) * gradient
            for d in range(width):
                for_word, for_context = rate * vectors[c + d], rate * vectors[w + d]
                vectors[w + d] -= for_word / np.sqrt(vectors[w + width + d])
                vectors[c + d] -= for_context / np.sqrt(vectors[c + width + d])
                vectors[w + width + d] += for_word * for_word
                vectors[c + width + d] += for_context * for_context
            # As in the authors' program, biases learn at a rate of 1.
            for bias in (word, context):
                biases[bias] -= gradient / np.sqrt(biases[bias + one])
                biases[bias + one] += gradient * gradient
            first, second = second, first
    return loss
