"""Saved evals, configurations and the catalogues."""

import json

import pytest

SERVER = {"name": "acme", "url": "https://a.test/mcp", "headers": {"X-Key": "literal-key-1"}}
ENTRIES = {
    "repositories": (
        {"repo_url": "https://bot:literal-key-1@a.test/app.git", "ref": "v1"},
        {"ref": "v2"},
        {"url": "https://${URL_CREDENTIAL}@a.test/app.git", "ref": "v2"},
    ),
    "environments": (
        {"env": ["A=literal-key-1", "B=literal-key-2"]},
        {"env": "C=literal-key-3", "unset": "A"},
        {"env_names": ["B", "C"]},
    ),
    "clis": ({"install_command": "pip install a"}, {"cli": "true"}, {"install_command": "true"}),
    "mcp-servers": ({"mcp": json.dumps(SERVER)}, {"mcp": '{"command": "serve"}'}, {}),
    "skills": ({"source": "acme/one"}, {"body": '{"source": "acme/two"}'}, {"source": "acme/two"}),
}
FLAGS = {"repositories": "repository", "environments": "environment", "mcp-servers": "mcp"}
TASK = {"prompt": "Task.", "agent": "command:true"}


@pytest.mark.parametrize("group", ENTRIES)
def test_catalogue_entry_from_creation_to_deletion(quick, group):
    created, changed, shown = ENTRIES[group]
    entry = quick.create(group, name="acme", **created)
    newer = quick.create(group, name="newer", **created)

    assert quick.ask(group, "create", name="acme", **created).error["code"] == "name_taken"
    assert quick.ask(group, "update", "newer", name="acme").error["code"] == "name_taken"
    updated = quick.ask(group, "update", "acme", **changed).json
    assert updated | shown | {"id": entry, "name": "acme"} == updated
    assert quick.ask(group, "retrieve", id=entry).json == updated
    page = quick.ask(group, "list", limit=1).json
    assert ([item["id"] for item in page["data"]], page["has_more"]) == ([newer], True)
    assert "acme" in quick(group, "list").stdout
    assert entry in quick(group, "retrieve", "--name", "acme").stdout
    assert "Did you mean acme?" in quick.ask(group, "retrieve", "acne").error["remedy"]

    use = {FLAGS.get(group, group[:-1]): "acme"}
    eval_id = quick.create("evals", name="Smoke", **TASK, **use)
    config = quick.create("evals", "configurations", eval_id=eval_id, name="Staging", **use)
    refused = quick.ask(group, "delete", "acme").error
    assert refused["code"] == "in_use"
    assert f"the eval 'Smoke' ({eval_id}), the configuration 'Staging' ({config})" in str(refused)
    quick("evals", "delete", "--eval-id", eval_id)
    assert quick.ask(group, "delete", "acme").json == {"id": entry, "deleted": True}
    assert b"literal-key" not in quick.written()


def test_entries_reach_the_sandbox_with_their_own_secrets_and_serve_a_resume(quick):
    quick.write("app/hello", "from the repository")
    quick.create("repositories", name="my-app", path="app")
    quick.create("clis", name="tool", install_command="echo installed > tool")
    quick.create("environments", name="test", env_file=quick.write(".env", "TOKEN=profile-key-9"))
    server = quick.create("mcp-servers", mcp=json.dumps(SERVER))
    agent = 'command:cat hello tool; echo "$TOKEN" | rev; rev "$LIGHTSAGE_MCP_CONFIG"'
    uses = {"repository": "my-app", "cli": "tool", "environment": "test"}
    uses["mcp"] = json.dumps({"id": server})
    setup = "test $LIGHTSAGE_ATTEMPT_ID = $(cat id)"
    first = quick.ask("evals", "run", prompt="p", agent=agent, setup_command=setup, **uses)
    assert first.result["status"] == "failed"
    quick.write("app/id", first.result["id"])
    quick("prune")
    quick("mcp-servers", "update", "acme", "--mcp", json.dumps(SERVER).replace("key-1", "key-2"))
    output = quick.ask("eval-runs", "resume", "--retry-errors", run_id="latest").result["output"]

    assert output.startswith("from the repositoryinstalled\n9-yek-eliforp\n")
    assert "literal-key-2" in output[::-1]
    assert not any(word in quick.written() for word in (b"literal-key", b"profile-key"))
    assert (quick.home / "secret.key").stat().st_mode & 0o777 == 0o600


def test_secrets_open_only_with_their_key(quick):
    quick.env["LIGHTSAGE_SECRET_KEY"] = "the first key"
    quick.create("environments", name="test", env="TOKEN=value-1")
    assert quick.plan(**TASK, environment="test").code == 0
    assert not (quick.home / "secret.key").exists()

    for other in ("another key", None):
        quick.env["LIGHTSAGE_SECRET_KEY"] = other
        assert "another key" in quick.plan(**TASK, environment="test").error["message"]
    quick("environments", "update", "test", "--env", "TOKEN=value-2")
    assert quick.plan(**TASK, environment="test").code == 0


def test_update_changes_only_what_is_given(quick):
    eval_id = quick.create("evals", **TASK, persona="A novice.", tag="a", var="A=1", runs=3)
    before = quick.ask("evals", "retrieve", eval_id=eval_id).json
    change = {"prompt": "Other.", "var": "B=2", "without": "persona", "body": '{"tags": []}'}
    after = quick.ask("evals", "update", eval_id=eval_id, **change).json

    changed = {"prompts": ["Other."], "vars": {"A": "1", "B": "2"}, "persona": None, "tags": []}
    assert after == before | changed | {"updated_at": after["updated_at"]}
    assert after["updated_at"] > before["updated_at"]
    assert "no harness" in quick.ask("evals", "update", eval_id, agent="x:y").error["message"]
    assert quick.ask("evals", "retrieve", eval_id).json == after


def test_eval_is_saved_without_an_engine_a_key_or_an_agent(quick):
    quick.env |= {"DOCKER_HOST": "unix:///nowhere.sock", "ANTHROPIC_API_KEY": None}

    assert quick.create("evals", prompt="p", judge="Good.", env="NOT_IN_THIS_SHELL")
    assert "There is no prompt." in quick.ask("evals", "create", name="n").error["message"]


def test_deleting_an_eval_keeps_its_runs(quick):
    eval_id = quick.create("evals", **TASK)
    config = quick.create("evals", "configurations", eval_id=eval_id, name="c")
    run = quick.ask("evals", "run", eval_id=eval_id, configuration_id=config).json
    quick("evals", "delete", eval_id)

    assert (run["eval_id"], run["configuration_id"]) == (eval_id, config)
    assert quick.retrieve().json == run
    assert quick.ask("eval-runs", "list", eval_id=eval_id).json["data"][0]["id"] == run["id"]
    assert quick.ask("evals", "configurations", "list").json["data"] == []
    assert quick.plan(eval_id=eval_id).error["code"] == "not_found"


def test_what_could_mean_two_things_is_refused(quick):
    first, second = (quick.create("evals", name="Twin", **TASK) for _ in range(2))
    config = quick.create("evals", "configurations", eval_id=first, name="c")
    quick.write("app/file", "")
    quick.create("repositories", name="app", repo_url="https://a.test/app.git")

    assert first in quick.plan(eval_id="Twin").error["remedy"]
    assert "belongs to" in quick.plan(eval_id=second, configuration_id=config).error["message"]
    assert "both a folder and" in quick.plan(**TASK, repository="app").error["message"]
    assert "no saved CLI 'cli_123'" in quick.plan(**TASK, cli="cli_123").error["message"]
    assert "no saved CLI 'acme'" in quick.plan(**TASK, cli_id="acme").error["message"]


def test_one_off_run_takes_no_name_and_holds_no_entry(quick):
    eval_id = quick.create("evals", name="weekly", **TASK)
    quick.create("environments", name="once", env="TOKEN=value-1")
    run = quick.ask("evals", "run", name="weekly", environment="once", **TASK).json

    assert quick.plan(eval_id="weekly").json["eval_id"] == eval_id != run["eval_id"]
    assert quick.ask("environments", "delete", "once").code == 0
    assert "no saved environment" in quick.plan(eval_id=run["eval_id"]).error["message"]
