"""The engine, the images and what a container is given."""

import hashlib
import itertools
import json
import resource
import secrets
import signal
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from lightsage.backends import image_use
from lightsage.backends.engine import BuildError, tags_of
from lightsage.core.ids import now
from tests.support.cli import wait_until
from tests.support.engine import containers, engine_error
from tests.support.model import CLAUDE


def descriptors(process):
    pid = process.popen.pid
    if sys.platform == "linux":
        return len(list(Path(f"/proc/{pid}/fd").iterdir()))
    return subprocess.check_output(["lsof", "-p", str(pid)]).count(b"\n")


def test_long_silence_is_no_fault(lightsage, outside):
    rest = f"[ $LIGHTSAGE_REPEAT_INDEX -lt 20 ] || {{ {outside.tell('last')}; sleep 600; }}"
    process = lightsage.start(agent=f"command:{rest}; sleep 90", runs=21, concurrency=21)
    wait_until(lambda: process.stderr.count(": ungraded") == 20)
    process.popen.send_signal(signal.SIGINT)
    progress = process.wait().json["progress"]

    assert (progress["completed"], progress["cancelled"]) == (20, 1)


def test_descriptors_stay_flat_over_800_commands(lightsage):
    count = "sudo ls /proc/1/fd | wc -l"
    process = lightsage.start(setup_command=[count, *["true"] * 18, count], runs=40)
    wait_until(lambda: "[10/40]" in process.stderr)
    early = descriptors(process)
    wait_until(lambda: "[32/40]" in process.stderr)
    late = descriptors(process)
    run = process.wait()

    assert run.json["progress"]["completed"] == 40
    assert late < early + 15
    setup = run.results[0]["setup_output"]
    assert int(setup[-1]["output"]) <= int(setup[0]["output"]) + 1


def test_forty_attempts_share_one_network(lightsage, engine, outside):
    networks = len(engine.api.networks())
    process = lightsage.start(
        agent=f"command:{outside.tell('up')}; sleep 600", runs=40, concurrency=40
    )
    wait_until(lambda: len(outside.heard()) == 40)

    assert len(engine.api.networks()) == networks
    process.popen.terminate()
    assert process.wait().json["progress"]["cancelled"] == 40
    assert containers(engine, process.run_id) == []


def test_container_has_limits_and_no_way_to_the_host(lightsage, meddle):
    created = []
    meddle(lambda path, body: created.append(body) if "create" in path else None)
    result = lightsage.run(
        agent="command:id -un; sudo id -un; git --version; node -v; python -V; cc --version",
        cpus=0.5,
    ).result

    assert result["output"].startswith("agent\nroot\ngit version")
    assert result["exit_code"] == 0
    host = created[0]["HostConfig"]
    assert (host["PidsLimit"], host["Memory"], host["NanoCpus"]) == (4096, 8 * 2**30, 5 * 10**8)
    assert not any(host.get(name) for name in ("Binds", "Mounts", "Privileged", "CapAdd"))
    assert not created[0].get("Env")


@pytest.mark.conformance
def test_cloud_sdks_are_told_not_to_act_as_the_machine(lightsage):
    agent = "command:echo $AWS_EC2_METADATA_DISABLED $METADATA_SERVER_DETECTION $NO_GCE_CHECK"
    result = lightsage.run(agent=agent, var="NO_GCE_CHECK=false").result

    assert result["output"] == "true none false\n"


def test_one_sandbox_that_never_starts_spares_the_others(lightsage, engine, meddle):
    starts = itertools.count()
    meddle(lambda path, _: b"" if "start" in path and next(starts) == 1 else None)
    lightsage.env["LIGHTSAGE_START_TIMEOUT"] = "15"
    run = lightsage.run(check="true", runs=5)

    (stuck,) = [result for result in run.results if result["error"]]
    assert (run.code, run.json["summary"]["passed"]) == (3, 4)
    assert "start-up timeout of 15 s" in stuck["error"]["message"]
    assert containers(engine, run.json["id"]) == []


@pytest.mark.parametrize("where", ["engine", "sandbox"])
def test_full_disk_stops_scheduling_with_one_cause(lightsage, meddle, where):
    creates = itertools.count()

    def fill(path, body):
        if "create" not in path or next(creates) < 2:
            return None
        if where == "engine":
            return engine_error("mkdir /var/lib/docker/overlay2/x: no space left on device")
        body["HostConfig"]["Tmpfs"] = {"/workspace": "size=1m"}
        return body

    meddle(fill)
    run = lightsage.run(
        agent="command:head -c 2M /dev/zero > out", check="true", runs=10, concurrency=1
    )

    assert (run.code, run.json["error"]["code"]) == (3, "disk_full")
    assert [r["status"] for r in run.results] == [*["completed"] * 2, "failed", *["cancelled"] * 7]
    shown = lightsage("eval-runs", "retrieve", "--run-id", "latest").stdout
    assert shown.count("disk is full") == 1


def test_full_store_stops_the_run_and_keeps_what_was_saved(lightsage, engine, outside):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))

    agent = "command:[ $LIGHTSAGE_REPEAT_INDEX -lt 2 ] || { seq 900000; sleep 600; }"
    arguments = ["--prompt", "a", "--agent", agent, "--runs", "9", "--concurrency", "1"]
    arguments += ["--cleanup-command", outside.tell("cleaned")]
    process = lightsage.spawn("evals", "run", "--json", *arguments, preexec_fn=small_disk)
    outcome = process.wait()

    assert (outcome.code, outcome.json["error"]["code"]) == (3, "store_unavailable")
    assert outside.heard() == ["cleaned"] * 3
    assert containers(engine, process.run_id) == []
    progress = lightsage.retrieve().json["progress"]
    assert (progress["completed"], progress["cancelled"] + progress["interrupted"]) == (2, 7)


def test_use_of_an_image_is_noted_in_one_dated_tag(engine, monkeypatch):
    tag = f"lightsage-test:{secrets.token_hex(8)}"
    dockerfile = f"FROM lightsage-test:busybox\nLABEL own={tag}"
    engine.build(tag, {"Dockerfile": dockerfile.encode()}, {}, lambda _: None)
    try:
        for days, count in ((0, 1), (5, 2), (9, 2), (9, 2)):
            then = now() + timedelta(days=days)
            monkeypatch.setattr(image_use, "now", lambda then=then: then)
            image_use.note_use(engine, engine.inspect(tag), tag)

            assert then - image_use.last_used(engine.inspect(tag)) <= timedelta(days=1)
            assert len(tags_of(engine.inspect(tag))) == count
    finally:
        for name in tags_of(engine.inspect(tag)):
            engine.remove_image(name)


def test_failed_build_quotes_only_its_last_step(engine):
    dockerfile = b"FROM lightsage-test:busybox\nRUN echo early\nRUN echo late; exit 1"
    steps = []
    with pytest.raises(BuildError, match=r"^late"):
        engine.build("lightsage-test:failed", {"Dockerfile": dockerfile}, {}, steps.append)

    assert len(steps) >= 3


def test_tags_are_read_without_podmans_registries():
    tags = ["docker.io/library/a:1", "localhost/b:1", "c:1", "example.com/d:1"]

    assert tags_of({"RepoTags": tags}) == ["a:1", "b:1", "c:1", "example.com/d:1"]
    assert tags_of({"RepoTags": None}) == []


def use_context(lightsage, address):
    config = lightsage.folder / "docker"
    meta = config / "contexts/meta" / hashlib.sha256(b"mine").hexdigest()
    meta.mkdir(parents=True, exist_ok=True)
    endpoints = {"docker": {"Host": address, "SkipTLSVerify": False}}
    context = {"Name": "mine", "Metadata": {}, "Endpoints": endpoints}
    (meta / "meta.json").write_text(json.dumps(context))
    (config / "config.json").write_text('{"currentContext": "mine"}')
    lightsage.env |= {"DOCKER_HOST": None, "DOCKER_CONTEXT": None, "DOCKER_CONFIG": str(config)}


def test_current_context_is_used_and_named(lightsage, engine):
    use_context(lightsage, engine.address)
    assert lightsage.run().code == 0

    use_context(lightsage, "unix:///nowhere/docker.sock")
    assert (
        "Docker is not reachable at unix:///nowhere/docker.sock" in lightsage.run().error["message"]
    )


@pytest.mark.parametrize(("image", "said"), [("busybox", "0 \n"), ("stranger", "4321 yes\n")])
@pytest.mark.conformance
def test_any_image_with_sh_works(lightsage, image, said):
    result = lightsage.run(
        image=f"lightsage-test:{image}",
        agent='command:touch file ~/file && echo "$(id -u) $FROM_IMAGE"',
        check="test -O file",
    ).result

    assert (result["output"], result["passed"]) == (said, True)


@pytest.mark.parametrize(
    ("image", "agent", "cause"),
    [
        ("busybox", CLAUDE, "Claude Code needs bash"),
        ("no-shell", "command:true", "it has no /bin/sh"),
        ("s390x", "command:true", "is built for linux/s390x"),
    ],
)
def test_unsuitable_image_is_refused_before_anything_is_spent(
    lightsage, model, image, agent, cause
):
    error = lightsage.run(image=f"lightsage-test:{image}", agent=agent).error

    assert cause in error["message"]
    assert model.requests == []
    assert lightsage("eval-runs", "list", "--json").json["data"] == []
