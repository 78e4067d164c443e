"""The portal file: which pages belong to a field, and what is not prose in that language."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

import pydantic

from mathsnlp_bids.errors import UsageError, suggest
from mathsnlp_bids.files import MAX_SETTINGS_BYTES, read_text

BUILT_IN = Path(__file__).with_name("portals.toml")

_Text = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)]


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
        first = fault.errors()[0]
        cause = first["msg"].replace("valid tuple", "list of texts, between [ and ]")
        raise UsageError(f"{path}: the key '{first['loc'][0]}' is wrong. {cause}.") from None
