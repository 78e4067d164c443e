"""One attempt at a proof by the E prover."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from mathsnlp_bids.errors import MathsnlpError
from mathsnlp_bids.text.conjecture.formulas import Node, notions, substituted
from mathsnlp_bids.text.conjecture.tptp import printed

MEMORY_MB = 1024
HOW_TO_INSTALL = "Install it with 'sudo apt install eprover' or 'brew install eprover'."

_PROVED = re.compile(r"SZS status (Theorem|ContradictoryAxioms|Unsatisfiable)\b")
_PREMISE = re.compile(r"file\('[^']*', premise(\d+)\)")


@dataclass(frozen=True)
class Prover:
    program: str
    cpu_seconds: int

    def prove(self, goal: str, premises: Sequence[str], clauses: int) -> list[int] | None:
        """The indices of the premises that a proof uses, or None if none was found.

        The search ends after `clauses` clauses, which is the same on every machine, or else at
        the time limit. Formulas come from `for_prover`.
        """
        problem = [f"fof(premise{i}, axiom, {premise}).\n" for i, premise in enumerate(premises)]
        done = self._run(
            "--auto",
            "--silent",
            "--proof-object",
            "--tstp-format",
            f"--processed-clauses-limit={clauses}",
            f"--cpu-limit={self.cpu_seconds}",
            f"--memory-limit={MEMORY_MB}",
            problem="".join([*problem, f"fof(goal, conjecture, {goal}).\n"]),
        )
        if _PROVED.search(done.stdout):
            return sorted({int(index) for index in _PREMISE.findall(done.stdout)})
        if "SZS status" not in done.stdout and done.returncode >= 0:
            raise MathsnlpError(
                f"{self.program} failed: {done.stderr.strip()[-300:] or 'it gave no answer'}. "
                f"It must be the E prover. {HOW_TO_INSTALL}"
            )
        return None

    def version(self) -> str:
        return self._run("--version").stdout.strip()

    def _run(self, *options: str, problem: str = "") -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                [self.program, *options],
                input=problem,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
        except OSError as fault:
            raise MathsnlpError(f"{self.program}: cannot be run ({fault.strerror}).") from None


def find_prover(cpu_seconds: int) -> Prover | None:
    program = shutil.which("eprover")
    return Prover(program, cpu_seconds) if program else None


def for_prover(formula: Node) -> str:
    """TPTP in which numbers are plain constants, as E would give them a type of their own."""
    numbers = [n for n in notions(formula) if n.name[0] in "+-0123456789"]
    return printed(
        substituted(formula, {n: n._replace(name=f"'number {n.name}'") for n in numbers})
    )
