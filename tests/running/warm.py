"""Imported once by the fork server, so that the processes of these tests start at no cost."""

import tempfile

from tests.studies import make_study

with tempfile.TemporaryDirectory() as folder:
    assert make_study(folder).run() == 0
