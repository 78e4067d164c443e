"""Counts of characters, and of their pairs and triples, in lowercased text without white space."""

import sys
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mathsnlp_bids.text.numerals.stream import pieces

MAX_CHARACTERS = 90


@dataclass(frozen=True)
class Counts:
    """Characters come most frequent first. `total` includes those too rare to be listed."""

    characters: list[str]
    total: int
    singles: np.ndarray
    pairs: np.ndarray
    triples: np.ndarray


def lowercase(character: str) -> str:
    return character.lower()[0]


def count_characters(paths: Sequence[Path]) -> Counts:
    """Read the files twice: for the frequent characters, then for their neighbours."""
    as_typed = np.zeros(sys.maxunicode + 1, dtype=np.int64)
    for piece in pieces(paths, "Counting characters"):
        np.add.at(as_typed, _code_points(piece), 1)
    visible = [chr(point) for point in np.flatnonzero(as_typed) if chr(point).isprintable()]
    visible = [character for character in visible if not character.isspace()]
    singles: Counter[str] = Counter()
    for character in visible:
        singles[lowercase(character)] += int(as_typed[ord(character)])
    characters = [character for character, _ in singles.most_common(MAX_CHARACTERS)]

    n = len(characters)
    rare, skipped = n, n + 1
    places = {character: place for place, character in enumerate(characters)}
    code_of = np.full(len(as_typed), skipped, dtype=np.uint8)
    for character in visible:
        code_of[ord(character)] = places.get(lowercase(character), rare)

    triples = np.zeros((n + 1) ** 3, dtype=np.int64)
    # A file's two ends count as rare characters, so that each pair starts exactly one triple.
    edge = np.array([rare], dtype=np.uint8)
    carried = edge
    for piece in pieces(paths, "Counting neighbours"):
        codes = code_of.take(_code_points(piece)) if piece else edge
        codes = np.concatenate([carried, codes.compress(codes != skipped)])
        index = (codes[:-2].astype(np.int32) * (n + 1) + codes[1:-1]) * (n + 1) + codes[2:]
        np.add.at(triples, index, 1)
        carried = codes[-2:] if piece else edge
    cube = triples.reshape(n + 1, n + 1, n + 1)
    return Counts(
        characters,
        singles.total(),
        np.array([singles[character] for character in characters], dtype=np.int64),
        cube.sum(axis=2)[:n, :n],
        cube[:n, :n, :n],
    )


def _code_points(text: str) -> np.ndarray:
    # One combining mark makes a whole string slow to normalise, so lines go one by one.
    composed = "\n".join([unicodedata.normalize("NFC", line) for line in text.split("\n")])
    return np.frombuffer(composed.encode("utf-32-le"), dtype="<i4")
