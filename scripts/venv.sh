#!/bin/sh
# Makes .venv, with Lightsage and its development tools at the pinned versions.
set -eu

usable() {
    "$1" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

find_python() {
    for python in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11 /usr/bin/python3; do
        usable "$python" && return
    done
    return 1
}

if ! find_python && [ "$(id -u)" = 0 ] && [ -e /etc/debian_version ]; then
    echo "Installing python3-venv." >&2
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install -y python3-venv >/dev/null
fi
if ! find_python; then
    echo "Lightsage needs Python 3.11 or later, with venv. Name one with PYTHON=PATH." >&2
    exit 1
fi

echo "Installing Lightsage into .venv." >&2
"$python" -m venv .venv
if ! output=$(.venv/bin/python -m pip install --quiet -c constraints.txt -e '.[dev]' 2>&1); then
    echo "$output" >&2
    exit 1
fi
touch .venv/installed
