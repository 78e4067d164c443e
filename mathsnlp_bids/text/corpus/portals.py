"""The portal file: which pages belong to a field, and what is not prose in that language."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

import pydantic

from mathsnlp_bids.errors import UsageError, suggest
from mathsnlp_bids.files import MAX_SETTINGS_BYTES, read_text

BUILT_IN = Path(__file__).with_name("portals.toml")

_Text = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]
_WANTED = {
    "format": "1; a later format needs a later release of mathsnlp-bids",
    "field": 'a name of plain letters and digits, such as "physics"',
    "banner": 'one HTML id or class, such as "bandeau-portail"',
}


class Portals(pydantic.BaseModel, extra="forbid", frozen=True):
    format: Literal[1]
    field: Annotated[str, pydantic.StringConstraints(pattern=r"^[A-Za-z0-9]{1,60}$")]
    banner: Annotated[str, pydantic.StringConstraints(pattern=r"^[\w-]+$")]
    portals: Annotated[tuple[_Text, ...], pydantic.Field(min_length=1, max_length=10_000)]
    skip_sections: tuple[_Text, ...]
    skip_namespaces: tuple[_Text, ...]


def read_portals(path: Path = BUILT_IN) -> Portals:
    """Read a portal file. It must name its field and portals; other keys have built-in values."""
    defaults = tomllib.loads(read_text(BUILT_IN))
    del defaults["field"], defaults["portals"]
    try:
        content = tomllib.loads(read_text(path, MAX_SETTINGS_BYTES, UsageError))
    except (ValueError, RecursionError) as fault:
        raise UsageError(
            f"{path}: not valid TOML ({fault}). A portal file has lines such as field = "
            '"physics" and portals = ["Portail de la physique"], with straight quotes.'
        ) from None
    if unknown := [key for key in content if key not in Portals.model_fields]:
        hint = suggest(unknown[0], Portals.model_fields)
        raise UsageError(f"{path}: unknown key '{unknown[0]}'. {hint}")
    try:
        return Portals(**defaults | content)
    except pydantic.ValidationError as fault:
        key = str(fault.errors()[0]["loc"][0])
        state = "wrong" if key in content else "missing"
        wanted = _WANTED.get(key, 'a list of texts, such as ["one", "another"]')
        raise UsageError(f"{path}: the key '{key}' is {state}. It must be {wanted}.") from None
