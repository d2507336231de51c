#!/bin/sh
# Makes .venv, with Lightsage and its development tools at the pinned versions.
set -eu

usable() {
    "$1" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null
}

python=${PYTHON:-python3}
usable "$python" || python=${PYTHON:-python3.15}
if ! usable "$python"; then
    echo "Lightsage needs Python 3.15 or later, with venv. Name one with PYTHON=PATH." >&2
    echo "To get it: https://www.python.org/downloads/" >&2
    exit 1
fi

echo "Installing Lightsage into .venv." >&2
"$python" -m venv --clear .venv
if ! output=$(.venv/bin/python -m pip install --quiet -c constraints.txt -e '.[dev]' 2>&1); then
    echo "$output" >&2
    exit 1
fi
touch .venv/installed
