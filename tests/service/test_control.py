"""Listing, deleting and pruning runs, and a shell in an attempt's workspace."""

import subprocess
from datetime import timedelta

from lightsage.core.ids import now
from lightsage.core.settings import Settings
from lightsage.runner import housekeeping
from lightsage.store import Store
from tests.support.cli import Lightsage, wait_until
from tests.support.engine import containers, remove_run_images, run_images
from tests.support.terminal import Terminal

TASK = ("evals", "run", "--prompt", "p", "--agent", "command:true")


def test_list_filters_and_pages_and_delete_removes_one_run(quick, engine):
    first = quick.ask(*TASK, name="Smoke", tag=["ci", "v1"], cli="true").json
    second = quick.ask("evals", "run", eval_id="Smoke", tag="ci", setup_command="false").json
    third = quick.ask(*TASK).json

    def listed(**filters):
        return [run["id"] for run in quick.ask("eval-runs", "list", **filters).json["data"]]

    assert listed(eval_id="Smoke") == listed(tag="ci") == [second["id"], first["id"]]
    assert listed(tag=["ci", "v1"]) == listed(tag="ci", offset=1) == [first["id"]]
    assert listed(status="Completed") == [third["id"], first["id"]]
    assert listed(status=["failed", "running"], eval_id=first["eval_id"]) == [second["id"]]
    assert listed(tag="c%") == []
    assert quick.ask("eval-runs", "delete", run_id=first["id"]).json["deleted"] is True
    assert listed() == [third["id"], second["id"]]
    assert quick.ask("evals", "trace", result_id=first["results"][0]["id"]).code == 2
    assert run_images(engine, quick) == [f"lightsage-run:{second['id']}"]


def test_prune_leaves_what_is_live_or_not_ours(lightsage, engine, model):
    ended = lightsage.run(cli="true").json["id"]
    live = lightsage.start(cli="true", agent="command:sleep 600")
    (lightsage.folder / "other").mkdir()
    other = Lightsage(lightsage.folder / "other", model.env)
    others = other.run(cli="true").json["id"]
    wait_until(lambda: lightsage.retrieve(live.run_id).json["progress"]["running"])

    def container(run_id, home):
        home_id = Settings({"LIGHTSAGE_HOME": str(home.home)}).home_id
        labels = {"lightsage.run": run_id, "lightsage.home": home_id}
        return engine.api.create_container("lightsage-test:busybox", labels=labels)["Id"]

    stray = container(ended, lightsage)
    kept = [container(live.run_id, lightsage), container(others, other), container("", lightsage)]
    would = lightsage.ask("prune", "--all", "--dry-run").json
    pruned = lightsage.ask("prune", "--all").json

    assert pruned == would | {"dry_run": False}
    assert (len(pruned["containers"]), pruned["images"]) == (1, [f"lightsage-run:{ended}"])
    left = {found["Id"] for found in engine.api.containers(all=True)}
    assert (stray in left, left.issuperset(kept)) == (False, True)
    assert run_images(engine, other) == [f"lightsage-run:{others}"]
    for name in kept:
        engine.api.remove_container(name)
    remove_run_images(engine, other)
    live.popen.terminate()
    assert live.wait().json["progress"]["cancelled"] == 1
    assert lightsage.ask("prune").json["images"] == []  # It can still be resumed.
    assert lightsage.ask("prune", "--all").json["images"] == [f"lightsage-run:{live.run_id}"]


def test_only_our_cached_images_grow_old(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(housekeeping, "_containers", lambda _: [])  # Other tests have some.
    store = Store(Settings({"LIGHTSAGE_HOME": str(tmp_path)}))
    assert housekeeping.unused_cached_images(engine, store, 36500) == []

    monkeypatch.setattr(housekeeping, "now", lambda: now() + timedelta(days=31))
    kinds = {tag.split(":")[0] for tag in housekeeping.unused_cached_images(engine, store, 30)}
    assert {"lightsage-default", "lightsage-agent"} <= kinds
    assert not kinds & {"lightsage-test", "lightsage-debian", "lightsage-run", "debian"}


def test_only_the_last_few_runs_keep_their_images(quick, engine):
    for _ in range(6):
        last = quick.ask(*TASK, cli="true").json["id"]

    assert len(run_images(engine, quick)) == 5
    assert f"lightsage-run:{last}" in run_images(engine, quick)


def test_shell_has_the_attempts_files_after_its_setup(lightsage, engine, outside):
    for name in ("kept", "edited", "deleted", "folder/file"):
        lightsage.write(f"app/{name}", "old\n")
    agent = (
        "command:echo new > edited; rm -r deleted folder; echo flat > folder; mkdir -p a/b;"
        "printf '\\377\\0' > a/b/binary; chmod 751 a/b/binary; ln -s kept link"
    )
    result = lightsage.run(
        repository="app",
        agent=agent,
        setup_command="echo setup > made",
        cleanup_command=outside.tell("cleaned"),
        env="TOKEN=tok_0123456789",
    ).result
    shell = ["eval-runs", "shell", "--result-id", result["id"]]
    script = "cat kept edited folder made link; od -An -tx1 a/b/binary; stat -c %a.%U a/b/binary"
    outcome = lightsage(
        *shell, "--env", "TOKEN=tok_0123456789", "-c", f"{script}; echo $TOKEN; ls deleted"
    )

    assert outcome.stdout == "old\nnew\nflat\nsetup\nold\n ff 00\n751.agent\n[secret:TOKEN]\n"
    assert (outcome.code, outside.heard()) == (2, ["cleaned"] * 2)
    assert "--env TOKEN" in lightsage(*shell).stderr
    lightsage("prune")
    piped = lightsage.spawn(*shell, "--no-setup", stdin=subprocess.PIPE)
    piped.popen.communicate(b"ls")
    assert piped.wait().stdout.split() == ["a", "edited", "folder", "kept", "link"]
    assert (outside.heard(), run_images(engine, lightsage)) == (["cleaned"] * 2, [])


def test_shell_is_a_real_terminal(lightsage, engine):
    result = lightsage.run(agent="command:echo left-by-the-agent > note").result
    terminal = Terminal(lightsage, "eval-runs", "shell", "--result-id", result["id"])

    terminal.wait_for(r"/workspace\$ ")
    terminal.type("cat note; echo $LIGHTSAGE_RUN_ID; sleep 600\n")
    own_id = terminal.wait_for(r"left-by-the-agent\s+(shell_\w+)")[1]
    terminal.resize(123, 45)
    wait_until(lambda: "sleep 600" in str(engine.api.top(containers(engine, own_id)[0])))
    terminal.type("\x03")
    terminal.wait_for(r"\^C")
    terminal.type("stty size; seq 20000; exit 7\n")
    terminal.wait_for(r"45 123\s+1\s[\d\s]+\s20000")
    assert terminal.popen.wait() == 7
    assert containers(engine, own_id) == []
