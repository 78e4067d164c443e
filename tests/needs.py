"""What a test does without its data or program: it skips aloud, and in CI it fails."""

import os
import shutil

import pytest


def missing(reason):
    if os.environ.get("CI", "").lower() in ("1", "true"):
        pytest.fail(f"CI must run this test, but {reason}")
    pytest.skip(reason)


def program(name):
    return shutil.which(name) or missing(f"{name} is not on the PATH")
