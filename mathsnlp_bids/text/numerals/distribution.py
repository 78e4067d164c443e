"""Numerals, as runs of the digit class, and their measured distribution."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mathsnlp_bids.errors import DataError, MissingInputError
from mathsnlp_bids.files import read_json, write_json

FILE_NAME = "numerals.json"
FORMAT_VERSION = 1
# Longer numerals share the last row of each table, which keeps the tables' size fixed.
MAX_LENGTH = 12

_GROUP_MARKS = ", \u00a0\u202f\u2009"

Numeral = tuple[str, str]


class NumeralFinder:
    """Finds numerals as (whole part, fraction), without their marks: 1,250.75 is (1250, 75)."""

    def __init__(self, digits: Sequence[str]) -> None:
        cased = {*digits, *(c.upper() for c in digits if c.upper().lower() == c)}
        digit = f"[{re.escape(''.join(sorted(cased)))}]"
        # A pattern that starts with a plain set, not a repeat, is searched for much faster.
        self._span = re.compile(rf"{digit}{digit}*+(?:[.{_GROUP_MARKS}]{digit}+)*+")
        self._digits = "".join(digits)
        self._run = re.compile(f"{digit}+")
        self._grouped = re.compile(
            rf"(?P<whole>{digit}{{1,3}}(?:(?P<mark>[{_GROUP_MARKS}]|\.(?={digit}{{3}}\.))"
            rf"{digit}{{3}}(?:(?P=mark){digit}{{3}})*)|{digit}+)"
            rf"(?:(?!(?P=mark))[.,](?P<fraction>{digit}+))?"
        )
        # One character at a time, since a final sigma depends on its place.
        self._plain = str.maketrans(
            {c: c.lower() for c in cased - set(digits)} | dict.fromkeys("." + _GROUP_MARKS)
        )

    def count(self, text: str) -> Counter[Numeral]:
        spans = Counter(self._span.findall(text))
        marked = [(span, spans.pop(span)) for span in list(spans) if span.strip(self._digits)]
        found = Counter({(span, ""): times for span, times in spans.items()})
        for span, times in marked:
            for numeral in self._numerals(span):
                found[numeral] += times
        return found

    def _numerals(self, span: str) -> Iterator[Numeral]:
        if match := self._grouped.fullmatch(span):
            whole, fraction = match["whole"], match["fraction"] or ""
            yield whole.translate(self._plain), fraction.translate(self._plain)
        else:
            # A list or a date, such as "1.5 2.5", "1,2,3" or "12.03.2020".
            words = span.split()
            for part in words if len(words) > 1 else self._run.findall(span):
                yield from self._numerals(part)


@dataclass(frozen=True)
class Distribution:
    """Counts of numerals. A digit's index is its place in `digits`, not its value.

    starts     (MAX_LENGTH, base, base): by the whole part's length less 1, its first digit and
               its second (the first column, for a numeral of one digit)
    later      (base,): every other digit, those of fractions included
    fractions  (MAX_LENGTH + 1,): by the fraction's length
    """

    digits: list[str]
    starts: np.ndarray
    later: np.ndarray
    fractions: np.ndarray

    @classmethod
    def measure(cls, digits: Sequence[str], texts: Iterable[str]) -> "Distribution":
        finder, base = NumeralFinder(digits), len(digits)
        starts: Counter[tuple[int, str]] = Counter()
        later, fractions = np.zeros(base, dtype=np.int64), [0] * (MAX_LENGTH + 1)
        for text in texts:
            rests = []
            for (whole, fraction), times in finder.count(text).items():
                starts[min(len(whole), MAX_LENGTH), whole[:2]] += times
                fractions[min(len(fraction), MAX_LENGTH)] += times
                rests.append((whole[2:] + fraction) * times)
            joined = "".join(rests)
            later += [joined.count(digit) for digit in digits]
        table = np.zeros((MAX_LENGTH, base, base), dtype=np.int64)
        for (length, start), times in starts.items():
            second = digits.index(start[1]) if length > 1 else 0
            table[length - 1, digits.index(start[0]), second] = times
        return cls(list(digits), table, later, np.array(fractions))

    @cached_property
    def zero(self) -> int:
        """The digit whose share of the first places falls furthest below its share of the rest."""
        longer = self.starts[1:].sum(axis=0)
        first, rest = longer.sum(axis=1) + 0.5, longer.sum(axis=0) + self.later + 0.5
        return int(np.argmax(rest / rest.sum() - first / first.sum()))

    def information(self, numeral: Numeral) -> float:
        """-ln p in nats: of the length, the first two digits, the fraction's length, the rest."""
        whole, fraction = numeral
        places = [self.digits.index(digit) for digit in whole + fraction]
        row = min(len(whole), MAX_LENGTH) - 1
        total = _surprisal(self.starts.sum(axis=(1, 2)))[row]
        total += _surprisal(self.starts[row].sum(axis=1))[places[0]]
        if len(whole) > 1:
            total += _surprisal(self.starts[row, places[0]])[places[1]]
        total += _surprisal(self.fractions)[min(len(fraction), MAX_LENGTH)]
        return float(total + _surprisal(self.later)[places[min(len(whole), 2) :]].sum())


def _surprisal(counts: np.ndarray) -> np.ndarray:
    """Half a count is added to each outcome, so that one never seen has finite information."""
    return -np.log((counts + 0.5) / (counts + 0.5).sum())


def write_distribution(folder: Path, found: Distribution | None, sources: Sequence[str]) -> None:
    content = {"FormatVersion": FORMAT_VERSION, "Sources": list(sources), "Digits": []}
    if found:
        content |= {
            "Digits": found.digits,
            "Starts": found.starts.tolist(),
            "Later": found.later.tolist(),
            "Fractions": found.fractions.tolist(),
        }
    write_json(folder / FILE_NAME, content)


def read_distribution(folder: Path) -> Distribution:
    path = folder / FILE_NAME
    remedy = f"Make the folder with 'mathsnlp numerals TEXT -o {folder}'"
    if not path.is_file():
        raise MissingInputError(f"{folder}: there is no {FILE_NAME} in it. {remedy}.")
    content = read_json(path)
    if content.get("FormatVersion") != FORMAT_VERSION:
        raise DataError(f"{path}: this version reads only format {FORMAT_VERSION}. {remedy}.")
    if content.get("Digits") == []:
        raise DataError(f"{path}: no digit class was found in that text. {remedy} from more text.")
    try:
        digits = list(content["Digits"])
        shapes = {
            "Starts": (MAX_LENGTH, len(digits), len(digits)),
            "Later": (len(digits),),
            "Fractions": (MAX_LENGTH + 1,),
        }
        tables = [np.array(content[key], dtype=np.int64).reshape(to) for key, to in shapes.items()]
        if len({ord(digit) for digit in digits}) < len(digits) or min(t.min() for t in tables) < 0:
            raise ValueError
    except (KeyError, TypeError, ValueError, OverflowError):
        raise DataError(f"{path}: the file is damaged. {remedy}.") from None
    return Distribution(digits, *tables)
