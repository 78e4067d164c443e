"""Verdicts kept between runs, so that new notation or a stopped run needs no proof twice."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mathsnlp_bids.errors import MathsnlpError
from mathsnlp_bids.files import read_json, write_json
from mathsnlp_bids.progress import progress
from mathsnlp_bids.text.conjecture.formulas import Node
from mathsnlp_bids.text.conjecture.library import Library
from mathsnlp_bids.text.conjecture.prover import Prover
from mathsnlp_bids.text.conjecture.tptp import printed
from mathsnlp_bids.text.conjecture.verdicts import Judge, Verdict
from mathsnlp_bids.version import __version__

log = logging.getLogger(__name__)


class RememberingJudge:
    def __init__(self, path: Path, library: Library, prover: Prover) -> None:
        self._path = path
        self._judge = Judge(library, prover)
        self._judge.check_library()
        grounds = (__version__, prover.version(), prover.cpu_seconds, library.formulas)
        self._fingerprint = hashlib.sha256(repr(grounds).encode()).hexdigest()

    def verdicts(self, formulas: Sequence[Node], n_workers: int) -> list[Verdict]:
        known = self._read()
        new = [formula for formula in formulas if printed(formula) not in known]
        if len(new) < len(formulas):
            log.info("%d verdicts are kept from the last run.", len(formulas) - len(new))
        try:
            with progress("Proving and refuting", len(new)) as advance:
                for formula, verdict in zip(new, self._judge.verdicts(new, n_workers), strict=True):
                    known[printed(formula)] = verdict
                    advance(1)
        finally:
            write_json(self._path, {"Fingerprint": self._fingerprint, "Verdicts": known})
        return [known[printed(formula)] for formula in formulas]

    def _read(self) -> dict[str, Verdict]:
        with suppress(MathsnlpError, KeyError, TypeError, AttributeError):
            stored = read_json(self._path)
            if stored["Fingerprint"] == self._fingerprint:
                return {text: Verdict(*fields) for text, fields in stored["Verdicts"].items()}
        return {}
