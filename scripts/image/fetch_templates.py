"""Fetch TemplateFlow's backgrounds for the figures. Where that fails, say so and carry on."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

TIMEOUT_SECONDS = 10


def fetch_templates(folder: Path, spaces: list[str], **settings: str) -> None:
    """Keep one whole image a space, and none of the empty files that templateflow lays out."""
    with tempfile.TemporaryDirectory() as home:
        os.environ["TEMPLATEFLOW_HOME"] = home
        import nibabel
        from templateflow import TemplateFlowClient

        client = TemplateFlowClient(home, timeout=TIMEOUT_SECONDS, **settings)
        for space in spaces:
            try:
                path = client.get(space, raise_empty=True, resolution=2, desc="brain", suffix="T1w")
                # A proxy's page of refusal, or half a download, must not pass for an image.
                nibabel.load(path).get_fdata()
            except Exception as fault:
                print(f"No background for {space}; nilearn's serves. {fault}", file=sys.stderr)
                continue
            target = folder / path.relative_to(home)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("spaces", nargs="+")
    parser.add_argument("--source", help="a mirror of TemplateFlow's files")
    arguments = parser.parse_args()
    source = {"s3_root": arguments.source} if arguments.source else {}
    fetch_templates(arguments.folder, arguments.spaces, **source)
