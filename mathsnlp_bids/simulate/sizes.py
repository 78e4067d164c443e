"""The default and the largest simulated study. Light, so that --help can show them."""

from mathsnlp_bids.errors import UsageError

PARTICIPANTS, MAX_PARTICIPANTS = 16, 1000
RUNS, MAX_RUNS = 6, 24
VOXEL_SIZE, MIN_VOXEL_SIZE, MAX_VOXEL_SIZE = 8.0, 1.5, 20.0


def check_sizes(participants: int, runs: int, voxel_size: float) -> None:
    for option, value, least, most in (
        ("--participants", participants, 1, MAX_PARTICIPANTS),
        ("--runs", runs, 1, MAX_RUNS),
        ("--voxel-size", voxel_size, MIN_VOXEL_SIZE, MAX_VOXEL_SIZE),
    ):
        if not least <= value <= most:
            raise UsageError(f"{option} is {value}. Choose a value from {least:g} to {most:g}.")
