"""The JSON files that say how a corpus or a set of vectors was made."""

from pathlib import Path
from typing import Any

from mathsnlp_bids.errors import DataError, UsageError
from mathsnlp_bids.files import read_json, write_json
from mathsnlp_bids.version import __version__

FORMAT_VERSION = 1


def sidecar_of(path: Path) -> Path:
    """`maths.json` for `maths.txt`, compressed or not."""
    plain = path.with_suffix("") if path.suffix in (".gz", ".bz2", ".xz") else path
    return plain.with_suffix(".json")


def write_sidecar(path: Path, kind: str, content: dict[str, Any]) -> None:
    """Describe the file at `path`, which is of this kind ("corpus", "vectors", ...)."""
    header = {
        "Format": f"mathsnlp-{kind}",
        "FormatVersion": FORMAT_VERSION,
        "GeneratedBy": {"Name": "mathsnlp-bids", "Version": __version__},
    }
    write_json(sidecar_of(path), header | content)


def read_sidecar(path: Path, kind: str) -> dict[str, Any]:
    """What we recorded about the file at `path`; nothing if another tool made it."""
    sidecar = sidecar_of(path)
    content = read_json(sidecar) if sidecar != path and sidecar.is_file() else {}
    if content.get("Format") != f"mathsnlp-{kind}":
        return {}
    if content.get("FormatVersion") != FORMAT_VERSION:
        raise DataError(
            f"{sidecar}: format version {content.get('FormatVersion')} is not known to this "
            f"release, which reads version {FORMAT_VERSION}. Upgrade mathsnlp-bids."
        )
    lemmatiser = content.get("Lemmatiser", {"Name": "none"})
    if not isinstance(lemmatiser, dict) or not isinstance(lemmatiser.get("Name"), str):
        raise DataError(f'{sidecar}: write the lemmatiser as "Lemmatiser": {{"Name": "none"}}.')
    return content


def check_sidecar_is_free(path: Path, kind: str) -> None:
    """Refuse an output whose sidecar would replace that of another kind of file."""
    sidecar = sidecar_of(path)
    if sidecar == path:
        raise UsageError(f"{path}: that is the name of the output's sidecar. Choose another.")
    if sidecar.is_file() and not read_sidecar(path, kind):
        raise UsageError(
            f"{sidecar} describes another file, and would be overwritten. "
            f"Give {path.name} another name or folder."
        )
