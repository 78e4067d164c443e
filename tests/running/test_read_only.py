"""A cluster's conditions: nothing to write to but the outputs, and no network."""

import os
import re
import subprocess
import sys
import tempfile
import time

import pytest

from mathsnlp_bids import environment, scratch
from tests.running.processes import contents, dates

# Root may write anywhere, so this also stops at the first attempt.
_CONFINED = """
import os, sys
bids, out, model = sys.argv[1:]

def hook(event, arguments):
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) or event == "os.mkdir"
    is_network = event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname")
    if is_network or (is_write and str(arguments[0]).startswith(bids)):
        print("forbidden:", event, arguments, file=sys.stderr, flush=True)
        os._exit(99)

sys.addaudithook(hook)
from mathsnlp_bids.cli.app import main
options = ["--model", model, "--nprocs", "1"]
sys.exit(main([bids, out, "participant", *options]) or main([bids, out, "group", *options]))
"""


def test_both_levels_run_with_a_read_only_dataset_no_home_and_no_network(finished, reference):
    for name in ("group.html", "sub-01/func/sub-01_task-read_model-tiny_design.tsv"):
        (finished.out / name).unlink()
    folders = [path for path in (finished.bids, *finished.bids.rglob("*")) if path.is_dir()]
    temporary, before = finished.root / "tmp", dates(finished.bids)
    temporary.mkdir()
    settings = {"PATH": os.environ["PATH"], "HOME": "/dev/null/home", "TMPDIR": str(temporary)}
    try:
        for folder in folders:
            folder.chmod(0o555)
        command = [sys.executable, "-c", _CONFINED, finished.bids, finished.out, finished.model]
        ended = subprocess.run(command, env=settings, capture_output=True, text=True, check=False)
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert ended.returncode == 0, ended.stderr
    assert not re.search("Warning|Matplotlib created|mkdir", ended.stderr)
    assert contents(finished.out) == contents(reference.out)
    for report in ("sub-01.html", "group.html"):
        pages = [(study.out / report).read_text() for study in (finished, reference)]
        assert pages[0].count("data:image/") == pages[1].count("data:image/") > 0
    assert dates(finished.bids) == before
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("report", ["sub-01.html", "group.html"])
def test_a_threshold_is_stated_with_its_unit_and_sidedness(reference, report):
    captions = re.findall(
        r"<figcaption>(.*?)</figcaption>", (reference.out / report).read_text(), re.S
    )
    thresholds = [caption for caption in captions if re.search("&gt;|&lt;", caption)]
    assert len(thresholds) >= 2
    for caption in thresholds:
        assert re.search(r"\bp &lt; 0\.\d+", caption), caption
        assert re.search("each tail|both tails|one-sided|two-sided", caption), caption


def test_without_a_temporary_folder_the_scratch_goes_with_the_outputs(fresh, monkeypatch):
    # Python then falls back on the working folder.
    monkeypatch.chdir(fresh.bids)
    monkeypatch.setattr(tempfile, "tempdir", str(fresh.bids))
    before = fresh.bids.stat().st_mtime_ns
    assert fresh.run("participant", "--participant-label", "01") == 0
    assert fresh.bids.stat().st_mtime_ns == before
    assert list((fresh.out / ".work").iterdir()) == []


def test_an_image_s_caches_are_copied_for_each_run(tmp_path, monkeypatch):
    (tmp_path / "ready/numba").mkdir(parents=True)
    (tmp_path / "ready/numba/kernel.nbc").write_text("compiled")
    monkeypatch.setattr(environment, "READY_CACHES", tmp_path / "ready")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(os, "environ", {"MPLCONFIGDIR": "mine", "NUMBA_CPU_NAME": "generic"})
    # singularity.def empties the host's value.
    os.environ["NUMBA_CACHE_DIR"] = ""
    environment.prepare_environment()
    (copy,) = tmp_path.glob(f"{scratch.PREFIX}*/numba/kernel.nbc")
    assert os.environ["NUMBA_CACHE_DIR"] == str(copy.parent)
    assert (os.environ["MPLCONFIGDIR"], os.environ["NUMBA_CPU_NAME"]) == ("mine", "generic")


def test_scratch_is_kept_while_its_job_may_be_alive(tmp_path):
    elsewhere, ancient, foreign = (
        tmp_path / name for name in (f"{scratch.PREFIX}a", f"{scratch.PREFIX}b", "mathsnlp-mine")
    )
    for folder in (elsewhere, ancient, foreign):
        folder.mkdir()
    for folder in (ancient, foreign):
        os.utime(folder, (0, time.time() - 30 * 24 * 3600))
    with scratch.scratch_folder(tmp_path) as alive:
        with scratch.scratch_folder(tmp_path):
            pass
        assert set(tmp_path.iterdir()) == {alive, elsewhere, foreign}
