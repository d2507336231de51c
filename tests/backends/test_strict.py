"""The exit codes of users' commands, in real shells."""

import subprocess

import pytest

from lightsage.backends.strict import strict

HIDDEN = [
    "false\ntrue",
    "false 2>&1 | tail -n 20",
    'true\nfalse | tee "a log" >&2\n',
    "false |& tail -1 # don't be noisy",
    "false |\n  tail -1\n# The end.",
    "false \\\n  | cat;",
    "false | tee $(echo log) &>/dev/null",
    "true && true | false | VERSION=1 /bin/bash -s -- --yes",
]
UNCHANGED = {
    "set +e\nfalse\ntrue": 0,
    "false; true\n": 0,
    "false | tail || true": 0,
    "! true | tail": 1,
    "yes | sed 3q | tee log": 0,
    "seq 1000000 | xargs -n 100 echo | head -1 | tee log": 0,
    "(echo usage; exit 2) | tail | grep usage": 0,
    'test "$( (echo a; exit 1) | tail -1)" = a': 0,
    "! test -f old || cat old | tee log": 0,
    "false | true # was: false | tail": 0,
    "(echo a; exit 1) | grep -E 'a|cat x'": 0,
    "false | tail &": 0,
    "cat <<END | tee log\nfalse | tail\nEND": 0,
}


def code_of(shell, script, folder):
    return subprocess.run([shell, "-c", script], cwd=folder, capture_output=True).returncode


@pytest.mark.parametrize("script", HIDDEN)
def test_failure_behind_a_line_or_a_filter_shows(script, tmp_path):
    assert [code_of("bash", each, tmp_path) for each in (script, strict(script))] == [0, 1]


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_other_commands_keep_their_codes(shell, tmp_path):
    assert {script: code_of(shell, strict(script), tmp_path) for script in UNCHANGED} == UNCHANGED
