"""What counts as a word, alike in a corpus and in a stimulus."""

import unicodedata

import regex

_INVISIBLE = regex.compile("[\u00ad\u200b\u2060\ufeff]")
_APOSTROPHE = regex.compile("[’‘ʼ´]")
_ELIDED = r"(?:[cdjlmnst]|(?:jus|lors|puis|quoi)?qu|(?:de|da|ne|su|a)ll)'(?=\p{L})"
_LETTERS = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*+"
_WORD = regex.compile(rf"{_ELIDED}|{_LETTERS}(?:['_-]{_LETTERS})*+")
_ONLY_PUNCTUATION = regex.compile(r"\p{P}+")
_RUN = regex.compile(r"\S+")


def tidy(text: str) -> str:
    """The text with composed accents, straight apostrophes and single spaces."""
    text = _APOSTROPHE.sub("'", _INVISIBLE.sub("", text)).replace("\u2011", "-")
    return " ".join(unicodedata.normalize("NFC", text).split())


def plain_words(text: str) -> list[str]:
    """Lower-case words without punctuation.

    >>> plain_words("L’unique sous-espace, aujourd'hui !")
    ["l'", 'unique', 'sous-espace', "aujourd'hui"]
    """
    return _WORD.findall(tidy(text).lower())


def word_spans(sentence: str) -> list[tuple[int, int]]:
    """Where each word, as a reader sees it between spaces, starts and ends.

    Punctuation that stands alone joins its neighbour, so "vrai ?" counts as "true?" does.
    """
    spans: list[tuple[int, int]] = []
    for run in _RUN.finditer(sentence):
        if not _ONLY_PUNCTUATION.fullmatch(run[0]):
            spans.append((run.start() if spans else 0, run.end()))
        elif spans:
            spans[-1] = (spans[-1][0], run.end())
    return spans
