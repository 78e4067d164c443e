import json
import shlex
from pathlib import Path

import pytest
from boutiques import bosh
from boutiques.validator import DescriptorValidationError

from mathsnlp_bids import errors
from mathsnlp_bids.cli.app import build_parser
from scripts.make_boutiques import DESCRIPTOR, EXIT_CODES, descriptor_text


def test_the_descriptor_is_current():
    assert DESCRIPTOR.read_text() == descriptor_text(), "Run: python -m scripts.make_boutiques"


def test_bosh_validates_it():
    bosh(["validate", str(DESCRIPTOR)])
    with pytest.raises(DescriptorValidationError):
        bosh(["validate", DESCRIPTOR.read_text().replace(" [SPACE]", "")])


def test_it_explains_every_exit_code():
    faults = [errors.MathsnlpError, *errors.MathsnlpError.__subclasses__()]
    assert set(EXIT_CODES) == {fault.exit_code for fault in faults}


def test_the_app_understands_the_command_that_bosh_makes():
    invocation = {
        "bids_dir": "/my data",
        "output_dir": "out",
        "analysis_level": "group",
        "participant_label": ["01", "02"],
        "model": ["split", "Ann's.toml"],
        "mem_mb": 8000,
        "dry_run": True,
    }
    made = bosh(["exec", "simulate", str(DESCRIPTOR), "-i", json.dumps(invocation)])
    program, *words = shlex.split(made.shell_command)
    parsed = vars(build_parser().parse_args(words))
    assert program == "mathsnlp-bids"
    paths = {"bids_dir": Path("/my data"), "output_dir": Path("out")}
    assert {name: parsed[name] for name in invocation} == invocation | paths
