"""Bytes in and out, and the files that an agent changes."""

import hashlib
import sys
from pathlib import Path

import pytest

from tests.support.model import CLAUDE

pytestmark = pytest.mark.conformance


def stored_file(lightsage, result, path):
    index = [file["path"] for file in result["changed_files"]].index(path)
    return b"".join(lightsage.store.evidence.file(result["id"], index))


def peak_megabytes(lightsage, **options):
    lightsage.launcher = [sys.executable, Path(__file__).parents[2] / "benchmarks/peak_memory.py"]
    stderr = lightsage.run(**options).stderr
    lightsage.launcher = []
    return float(stderr.split()[-1])


def test_large_prompt_arrives_byte_for_byte(lightsage):
    prompt = ("--help \"a\" 'b' $(x) `y` \\n 🎉 é\r\n" * 30_000).encode()
    (lightsage.folder / "prompt.md").write_bytes(prompt)
    result = lightsage.run(prompt="@prompt.md", agent="command:sha256sum").result

    assert len(prompt) > 1_000_000
    assert result["output"].split()[0] == hashlib.sha256(prompt).hexdigest()
    assert result["prompt"].encode() == prompt


def test_flood_keeps_both_ends_in_flat_memory(lightsage):
    flood = "yes 'a line of output 🎉' | head -c 1000000000"
    agent = f"command:echo first; {flood}; {flood} | head -c 50000000 >&2; echo; echo the result"
    options = {"judge": "It ends.", "env": "TOKEN=not-printed", "memory": "64m"}

    assert peak_megabytes(lightsage, agent=agent, **options) < 150
    result = lightsage.retrieve().result
    assert result["passed"] is True
    assert result["output"].startswith("first\n")
    assert result["output"].endswith("\nthe result\n")
    assert "characters cut]" in result["output"]
    assert 1_000_000_000 < result["output_cut_bytes"] < 1_050_000_000
    assert sum(path.stat().st_size for path in lightsage.home.glob("*.db*")) < 64 * 2**20
    assert [event["type"] for event in lightsage.trace()].count("cut") == 2


@pytest.mark.parametrize(("out", "err", "cut"), [(31, 1, 0), (1, 31, 0), (31, 2, 1)])
def test_stdout_and_stderr_share_one_limit(lightsage, out, err, cut):
    agent = f"command:yes output | head -c {out}M; yes errors | head -c {err}M >&2"
    result = lightsage.run(agent=agent).result

    assert result["output_cut_bytes"] == cut * 2**20
    events = lightsage.store.evidence.events(result["id"])
    kept = sum(len(event.message) for _, event in events if "piece" in event.data)
    assert kept == pytest.approx(32 * 2**20, abs=cut * 2000)


def test_harness_result_is_read_after_a_flood(lightsage):
    program = "/opt/lightsage/agents/claude-code/claude"
    wrapper = f'#!/bin/sh\\nyes noise | head -c 200000000\\necho\\nexec {program}.real "$@"\\n'
    setup = (
        f"sudo mv {program} {program}.real; printf '{wrapper}' | sudo install /dev/stdin {program}"
    )
    result = lightsage.run(agent=CLAUDE, setup_command=setup).result

    assert (result["status"], result["output"]) == ("completed", "Done.")
    assert result["output_cut_bytes"] > 150_000_000


def test_odd_bytes_survive(lightsage):
    png = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 2000
    write = "open('a.png','wb').write(b'\\x89PNG\\r\\n\\x1a\\n' + bytes(range(256)) * 2000)"
    agent = (
        "command:printf '\\xff\\xfe\\x00 \\xe2\\x82'; sleep 0.3; printf '\\xac';"
        f"python3 -c \"{write}\"; touch $'odd\\xff\\nname'"
    )
    result = lightsage.run(agent=agent, env="TOKEN=some-secret-value", judge="Fine.").result

    assert result["output"] == "\ufffd\ufffd\x00 €"
    assert stored_file(lightsage, result, "a.png") == png
    assert [file["path"] for file in result["changed_files"]] == ["odd?\nname", "a.png"]


def test_interleaved_streams_are_exact(lightsage):
    loop = "for i in $(seq 8192); do printf 'out%028d\\n' $i; printf 'err%028d\\n' $i >&2; done"
    result = lightsage.run(agent=f"command:{loop}", check=[loop, *["echo hi"] * 200]).result

    out, err = ([f"{name}{i:028}\n" for i in range(1, 8193)] for name in ("out", "err"))
    assert result["output"] == "".join(out)
    assert "".join(e["message"] for e in lightsage.trace() if e["type"] == "stderr") == "".join(err)
    outputs = [check["output"] for check in result["check_output"]]
    assert outputs == ["".join(a + b for a, b in zip(out, err, strict=True)), *["hi\n"] * 200]


def test_changed_files_are_those_that_differ_from_after_setup(lightsage):
    repository = lightsage.folder / "repo"
    repository.mkdir()
    for name in ("kept", "edited", "deleted", "touched", "by-setup"):
        (repository / name).write_text("one\ntwo\n")
    result = lightsage.run(
        repository=repository,
        setup_command="mkdir -p node_modules/a; echo 1 > node_modules/a/i.js; echo new > by-setup",
        agent=(
            "command:echo NEW > by-setup; echo three >> edited; rm deleted; touch touched;"
            "echo hi > added; ln -s /etc/passwd link; mkfifo pipe;"
            "echo 2 > node_modules/a/i.js; touch node_modules/b node_modules/c"
        ),
        check="touch by-check",
    ).result

    assert {file["path"]: file["change"] for file in result["changed_files"]} == {
        "added": "added",
        "by-setup": "modified",
        "deleted": "deleted",
        "edited": "modified",
        "link": "added",
        "node_modules/a/i.js": "modified",
    }
    diffs = [event["message"] for event in lightsage.trace()]
    assert "modified edited\n@@ -1,2 +1,3 @@\n one\n two\n+three" in diffs
    assert "modified by-setup\n@@ -1,1 +1,1 @@\n-new\n+NEW" in diffs
    assert "deleted deleted\n@@ -1,2 +0,0 @@\n-one\n-two" in diffs
    assert "2 more files changed in node_modules/ (not kept)" in diffs
    assert stored_file(lightsage, result, "link") == b"/etc/passwd"
    assert (repository / "edited").read_text() == "one\ntwo\n"


def test_huge_file_keeps_both_ends_and_spares_small_ones(lightsage):
    agent = "command:(echo start; head -c 300000000 /dev/zero; echo end) > big; echo hi > small"
    agent += "; head -c 50000000 /dev/urandom > whole; truncate -s 65M over"

    assert peak_megabytes(lightsage, agent=agent) < 150
    result = lightsage.retrieve().result
    small, whole, over, big = result["changed_files"]
    shares = [file["size"] - file["cut_bytes"] for file in (over, big)]
    assert shares == pytest.approx([(64 * 2**20 - 50_000_000) / 2] * 2, abs=4)
    assert (small["cut_bytes"], whole["cut_bytes"]) == (0, 0)
    assert len(stored_file(lightsage, result, "whole")) == 50_000_000
    content = stored_file(lightsage, result, "big")
    assert content.startswith(b"start\n")
    assert content.endswith(b"end\n")
    assert f"{big['cut_bytes']:,} bytes cut".encode() in content
