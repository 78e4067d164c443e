"""What the checks of the containers and of Slurm share: a study, and ways to run and compare."""

import os
import pwd
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import nibabel as nib
import numpy as np

PROJECT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
MODEL = ["--model", "global"]
# Each of these has broken someone's script.
AWKWARD = 'Ann\'s "study" 100%a, $HOME: é'


def run(
    *words: object, code: int = 0, ordinary: bool = False, env: dict[str, str] | None = None
) -> str:
    """What a command prints. It must end with `code`. With `ordinary`, root runs it as nobody."""
    command, start = [str(word) for word in words], time.monotonic()
    print(f"$ {shlex.join(command)}", flush=True)
    identity = {}
    if ordinary and os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": "/"}
        env = {"HOME": nobody.pw_dir, "USER": "nobody", "LOGNAME": "nobody"} | (env or {})
    ended = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | (env or {}),
        timeout=3600,
        check=False,
        **identity,
    )
    if ended.returncode != code:
        sys.exit(f"{ended.stdout}\nFAILED: the exit code is {ended.returncode}, not {code}.")
    print(f"  ({time.monotonic() - start:.0f} s)", flush=True)
    return ended.stdout


def check(holds: object, claim: str, evidence: str = "") -> None:
    if not holds:
        sys.exit(f"{evidence}\nFAILED: {claim}")
    print(f"ok: {claim}", flush=True)


@contextmanager
def open_folder() -> Iterator[Path]:
    """A temporary folder that every user may read."""
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="mathsnlp-check-") as name:
        Path(name).chmod(0o755)
        yield Path(name).resolve()


def writable(folder: Path) -> Path:
    folder.mkdir(parents=True)
    folder.chmod(0o777)
    return folder


def simulate(folder: Path, participants: int) -> Path:
    sizes = ["--participants", participants, "--runs", 2, "--voxel-size", 16]
    run(BIN / "mathsnlp", "simulate", folder, *sizes)
    return folder


def check_same_maps(found: Path, native: Path, what: str) -> None:
    names, own = (_maps(folder) for folder in (native, found))
    check(names and names == own, f"{what} writes the same {len(names)} images as a native run")
    check((found / "group.html").exists(), f"{what} writes the group report")
    worst = max(_difference(found / name, native / name) for name in names)
    check(worst < 1e-5, f"their values are equal (at most {worst:.1g} of a map's peak apart)")


def _maps(folder: Path) -> Sequence[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*.nii.gz"))


def _difference(first: Path, second: Path) -> float:
    a, b = (nib.load(path).get_fdata() for path in (first, second))
    if not np.array_equal(np.isnan(a), np.isnan(b)):
        return np.inf
    a, b = np.nan_to_num(a), np.nan_to_num(b)
    return float(np.abs(a - b).max() / (np.abs(b).max() or 1))
