"""A saved eval keeps the names of its secrets, and a launch fills them again."""

import json

from hypothesis import given
from hypothesis import strategies as st

from lightsage.core.settings import Settings
from lightsage.inputs.faults import Faults
from lightsage.inputs.layers import merge
from lightsage.inputs.library import stored_layer
from lightsage.inputs.placeholders import fill, lift, with_values
from lightsage.models.request import EvalSpec
from lightsage.store.vault import Vault

SHOW_SERVERS = 'command:rev "$LIGHTSAGE_MCP_CONFIG"; echo; env | grep -c AUTHORIZATION'


def http(name, token):
    headers = {"Authorization": f"Bearer {token}"}
    return json.dumps({"name": name, "url": "https://a.test/mcp", "headers": headers})


def test_literals_become_names_that_each_launch_must_fill(quick):
    eval_id = quick.ask(
        *("evals", "run", "--prompt", "p", "--agent", SHOW_SERVERS),
        mcp=[http("a", "first-token-1"), http("b", "second-token-2")],
        setup_command="echo 'https://bot:url-password-3@a.test' | rev",
        env="TOKEN=named-token-4",
    ).json["eval_id"]
    saved = quick.ask("evals", "retrieve", eval_id).json

    headers = [server["headers"]["Authorization"] for server in saved["mcps"]]
    assert headers == ["${AUTHORIZATION}", "${AUTHORIZATION_2}"]
    assert saved["setup_commands"] == ["echo 'https://${URL_CREDENTIAL}@a.test' | rev"]
    quick.env |= {"TOKEN": "from-the-shell", "AUTHORIZATION": "from-the-shell"}
    refused = quick.ask("evals", "run", eval_id=eval_id).error["remedy"]
    assert (
        refused == "Add --env TOKEN --env AUTHORIZATION --env AUTHORIZATION_2 --env URL_CREDENTIAL"
    )

    values = ["TOKEN=new-token-5", "AUTHORIZATION=Bearer new-token-6"]
    values += ["AUTHORIZATION_2=Bearer new-token-7", "URL_CREDENTIAL=bot:new-password-8"]
    result = quick.ask("evals", "run", eval_id=eval_id, env=values).result
    servers, in_environment = result["output"].splitlines()
    assert "new-token-6" in servers[::-1].partition("new-token-7")[0]
    assert in_environment == "0"
    assert result["setup_output"][0]["output"][::-1] == "\nhttps://bot:new-password-8@a.test"
    assert not any(word in quick.written() for word in (b"-token-", b"-password-"))
    bare = quick.plan(eval_id=eval_id, without="mcps", env=[*values[:2], values[3]])
    assert bare.json["env_names"] == ["TOKEN"]
    rotated = quick.ask("evals", "update", eval_id, mcp=http("a", "third-token-9")).json
    assert rotated["placeholders"] == ["URL_CREDENTIAL", "AUTHORIZATION"]


def test_value_that_the_shell_expanded_follows_its_variable(quick):
    old, new = "tok_0123456789abcdef", "tok_fedcba9876543210"
    options = {"prompt": "p", "agent": f"command:echo {old} | rev", "mcp": http("a", old)}
    eval_id = quick.create("evals", env=f"TOKEN={old}", **options)

    saved = quick.ask("evals", "retrieve", eval_id).json
    assert saved["mcps"][0]["headers"] == {"Authorization": "Bearer ${TOKEN}"}
    run = quick.ask("evals", "run", eval_id=eval_id, env=f"TOKEN={new}")
    assert run.result["output"] == new[::-1] + "\n"


def test_word_that_matched_by_chance_is_never_silently_changed(quick):
    options = {"prompt": "p", "agent": "command:true", "check": "test -d ."}
    eval_id = quick.create("evals", env="NODE_ENV=test", **options)

    assert quick.ask("evals", "run", eval_id=eval_id, env="NODE_ENV=test").code == 0
    error = quick.plan(eval_id=eval_id, env="NODE_ENV=prod").error
    assert "checks held the value that NODE_ENV had" in error["message"]
    assert quick.plan(eval_id=eval_id, env="NODE_ENV=prod", check="test -d .").code == 0
    assert quick.plan(eval_id=eval_id, var="NODE_ENV=test").json["checks"] == ["test -d ."]
    assert "--env NODE_ENV" in quick.plan(eval_id=eval_id, unset="NODE_ENV").error["remedy"]
    assert "by chance" in quick.ask("evals", "retrieve", eval_id, out="e.yaml").error["message"]
    quick("evals", "update", eval_id, "--unset", "NODE_ENV")
    assert "--env NODE_ENV" in quick.plan(eval_id=eval_id).error["remedy"]


def test_placeholder_takes_nothing_from_setup(quick):
    quick.create("environments", name="e", setup_env="AUTHORIZATION=Bearer admin-token-1")
    eval_id = quick.create("evals", prompt="p", agent="command:true", mcp=http("a", "old-token-2"))
    plan = quick.plan(
        eval_id=quick.ask("evals", "update", eval_id, environment="e").json["id"]
    ).json

    assert (plan["env"], plan["setup_env"]) == ([], ["AUTHORIZATION"])


secrets = st.text("abcXYZ019-_", min_size=8, max_size=24).map("s3{}".format)


@given(st.lists(secrets, min_size=4, max_size=4), st.text("ab ${}[]:'", max_size=12))
def test_lifting_then_filling_gives_the_spec_back(values, noise):
    variable, header, argument, password = values
    spec = EvalSpec(
        prompts=[f"{noise} {variable} {header}", {"text": "t", "checks": [f"x {argument}"]}],
        clis=[f"get https://me:{password}@a.test/{noise} ${{HOME}} {variable.encode().hex()}"],
        mcps=[
            {"name": "a", "url": "https://a.test", "headers": {"Key": header}},
            {"name": "b", "command": "c", "args": ["--token", argument], "env": {"HOME": "1"}},
        ],
        env={"TOKEN": variable},
    )
    lifted = lift(spec, []).spec
    stored = lifted.model_dump(mode="json", exclude_unset=True)
    assert not any(value in json.dumps(stored) for value in values)

    layer = stored_layer(stored, "it", {})
    layer.spec = with_values(layer.spec, lifted.secrets())
    back = fill(merge([layer]), Vault(Settings()), Faults())
    assert (back.prompts, back.clis) == (spec.prompts, spec.clis)
    assert [server.filled({"TOKEN": variable}) for server in back.servers] == spec.servers


def test_name_that_the_shell_lacks_is_one_fault(quick):
    file = quick.write("e.yaml", "prompts: [Go.]\nagent: command:true\nenv: [UNSET, OTHER]")
    message = quick.plan(file=file, env="UNSET").error["message"]

    assert "--env UNSET: this shell has no such variable" in message
    assert "No value is given for OTHER." in message
