"""Which features of these sentences does the brain respond to?

The Python interface is what `__all__` lists. Everything else in the package is private.
"""

from mathsnlp_bids.api import design_matrix, read_table, run_group, run_participants, simulate_study
from mathsnlp_bids.errors import MathsnlpError
from mathsnlp_bids.version import __version__

__all__ = [
    "MathsnlpError",
    "__version__",
    "design_matrix",
    "read_table",
    "run_group",
    "run_participants",
    "simulate_study",
]
