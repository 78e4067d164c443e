"""The built-in models."""

from importlib.resources import files

AUTO = "auto"
BUILT_IN = (AUTO, "categorical", "compare", "global", "split")


def built_in_text(name: str) -> str:
    """The TOML of a built-in model other than `auto`, which is written for each dataset."""
    return files(__package__).joinpath(f"builtin/{name}.toml").read_text(encoding="utf-8")


AUTO_EXAMPLE = """\
# `auto` is written for each dataset, and kept beside the maps as *_model-auto_model.toml.
# This is what it writes where trial_type is sentence or response, and the sentences have features.
name = "auto"

[components.pc]
of = "glove_dim*"
n = 3

[[condition]]
name = "response"
where = { trial_type = "response" }

[[condition]]
name = "sentence"
where = { trial_type = "sentence" }
modulators = ["pc1", "pc2", "pc3", "surprisal_max"]
"""
