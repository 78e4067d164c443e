"""Run a study on a real Slurm, with one participant broken and then repaired.

    python -m scripts.check_slurm [--image SANDBOX]

The jobs must see this machine's temporary folder, so it suits a Slurm of one node.
"""

import argparse
import re
import time
from pathlib import Path
from subprocess import check_output

from scripts.checking import AWKWARD, BIN, MODEL, check, open_folder, run, simulate, writable

MOST_SECONDS = 900
# One CPU a task, so that tasks run side by side on a small machine.
SBATCH_OPTIONS = ["--cpus-per-task", "1", "--comment=it's a check"]


def wait_for(printed: str, out: Path) -> Path:
    """Wait for the jobs that a submission names, and return the folder of their logs."""
    jobs, end = set(re.findall(r"as job (\d+)", printed)), time.monotonic() + MOST_SECONDS
    check(jobs, "jobs are submitted", printed)
    while waiting := jobs & set(check_output(["squeue", "-h", "-o", "%F"], text=True).split()):
        if time.monotonic() > end:
            break
        time.sleep(1)
    if waiting:
        run("scancel", *waiting)
    check(not waiting, "no job waits for ever")
    return max((out / "logs/slurm").iterdir())


def logs_in(folder: Path) -> str:
    return "".join(f"{log.name}:\n{log.read_text()}" for log in sorted(folder.glob("*.log")))


def check_repair(bids: Path, out: Path) -> None:
    command = [BIN / "mathsnlp", "slurm", bids, out, "--submit", *SBATCH_OPTIONS, "--", *MODEL]
    # Its header is sound, so that the fault shows only in the job.
    image = next(bids.glob("derivatives/fmriprep/sub-02/func/*_bold.nii.gz"))
    whole = image.read_bytes()
    image.write_bytes(whole[: len(whole) // 2])
    logs = wait_for(run(*command), out)
    told = (logs / "group.log").read_text()
    is_plain = "Unfinished: sub-02." in told and image.name in told and "truncated" in told
    check(is_plain, "the group's log names the participant, the file and the cause", logs_in(logs))
    check(not (out / "group.html").exists(), "there is no group report without that participant")
    finished = {path: path.stat().st_mtime_ns for path in out.glob("sub-*/func/*")}
    check(len(list(out.glob("sub-*.html"))) == 2, "the others are finished", logs_in(logs))

    image.write_bytes(whole)
    logs = wait_for(run(*command), out)
    tasks = [log.read_text().partition(",")[0] for log in logs.glob("participants-*.log")]
    check(tasks == ["sub-02"], "after the repair, only that participant runs", logs_in(logs))
    is_kept = all(path.stat().st_mtime_ns == then for path, then in finished.items())
    check(is_kept, "the others' files are untouched")
    check((out / "group.html").exists(), "the group report is written", logs_in(logs))
    check("3 participants" in (logs / "group.log").read_text(), "it has everyone", logs_in(logs))


def check_image_alone(image: Path, bids: Path, out: Path) -> None:
    """The way of a user who has the image and no other installation."""
    start = ["apptainer", "exec", "--no-home", image, "mathsnlp", "slurm", bids, out]
    two = ["--participant-label", "01", "03"]
    printed = run(*start, *SBATCH_OPTIONS, "--", *MODEL, *two, ordinary=True)
    logs = wait_for(run("sh", printed.splitlines()[-1], ordinary=True), out)
    check(str(image) in (logs / "group.sbatch").read_text(), "the jobs use the image")
    check((out / "group.html").exists(), "they write the group report", logs_in(logs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", type=Path, help="check jobs in this Apptainer image instead")
    image = parser.parse_args().image
    with open_folder() as folder:
        bids = simulate(folder / AWKWARD / "bids", participants=3)
        out = writable(folder / AWKWARD / "out")
        if image:
            check_image_alone(image.absolute(), bids, out)
        else:
            check_repair(bids, out)


if __name__ == "__main__":
    main()
