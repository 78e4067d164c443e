import shutil

import pytest

from tests.studies import Study, make_study

LABELS = ("01", "02", "03")


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """Three participants and their group, run with no mishap. Tests only read it."""
    study = make_study(tmp_path_factory.mktemp("reference"), LABELS)
    assert study.run() == study.run("group") == 0
    return study


@pytest.fixture
def finished(reference, tmp_path):
    """A copy of the reference, up to date."""
    return Study(shutil.copytree(reference.root, tmp_path / "study"))


@pytest.fixture
def fresh(finished):
    shutil.rmtree(finished.out)
    return finished
