#!/bin/sh
# Part of the Dockerfile. Installs `dependencies`, `extra NAME` or `project`, at the locked versions.
set -eu
python=/opt/mathsnlp/bin/python

if [ "$1" = project ]; then
    set -- --no-deps .
else
    $python - "${2-}" > /tmp/requirements.txt <<'PYTHON'
import pathlib, sys, tomllib
project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]
extra = sys.argv[1]
print(*(project["optional-dependencies"][extra] if extra else project["dependencies"]), sep="\n")
PYTHON
    set -- --requirement /tmp/requirements.txt
fi
$python -m pip install --quiet --no-compile --constraint requirements.lock "$@"

# Imports take three times as long without bytecode, and a read-only image cannot add it later.
# The libraries' own tests are never imported, and PyTorch has files for later Pythons.
$python -m compileall -q -j 0 -x '/tests/|/torch/testing/_internal/' /opt/mathsnlp/lib
