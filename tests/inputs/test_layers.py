"""The override rules, for every field."""

import json

import pytest

from lightsage.cli.flags import EVAL
from lightsage.models.request import EvalSpec

GB = 2**30


def server(name):
    return {"name": name, "command": "serve"}


# For each field: what is saved, and what the file, the body and the flag say.
SCALARS = {
    "name": ["saved", "file", "body", "flag"],
    "persona": ["saved", "file", "body", "flag"],
    "runs": [2, 3, 4, 5],
    "image": ["saved", "file", "body", "flag"],
    "network": ["host", "none", "bridge", "host"],
    "cpus": [0.1, 0.2, 0.3, 0.4],
    "memory": [GB, 2 * GB, 3 * GB, 4 * GB],
    "concurrency": [2, 3, 5, 6],
    "timeout": [2, 3, 4, 5],
    "command_timeout": [2, 3, 4, 5],
    "max_cost": [1, 2, 3, 4],
    "cli_source": ["/", "/dev", "/usr", "/usr/bin"],
    "min_pass_rate": [0.1, 0.2, 0.3, 0.4],
}
TEXT_LISTS = "prompts judges checks clis before_run setup_commands cleanup_commands after_run tags"
LISTS = {name: [[f"{name} {n}", "more"] for n in range(4)] for name in TEXT_LISTS.split()}
LISTS["agent"] = [[f"command:{n}", "command:more"] for n in range(4)]
LISTS["judge_model"] = [[f"openai:m{n}", "openai:more"] for n in range(4)]
LISTS["prices"] = [[f"m={n},1"] for n in range(4)]
LISTS["allow_hosts"] = [[f"h{n}.test"] for n in range(4)]
LISTS["forward"] = [[8000 + n] for n in range(4)]
LISTS["mcps"] = [[server(f"s{n}")] for n in range(4)]
BASE = {"prompts": ["Task."], "agent": ["command:true"], "judges": ["Good."]}
BY_OTHER_TESTS = "repository environment skills env setup_env vars placeholders hidden_files"
BY_OTHER_TESTS += " check_files baseline backend"


def as_flags(field, value):
    values = value if isinstance(value, list) else [value]
    texts = [json.dumps(item) if isinstance(item, dict) else str(item) for item in values]
    return [word for text in texts for word in (EVAL[field].names.split()[0], text)]


def shown(plan, field):
    assert plan.code == 0, plan
    value = plan.json[field]
    return [server(s["name"]) for s in value] if field == "mcps" else value


def test_every_field_has_a_test():
    assert {*SCALARS, *LISTS, *BY_OTHER_TESTS.split()} == set(EvalSpec.model_fields)


@pytest.mark.parametrize("field", [*SCALARS, *LISTS])
def test_flag_beats_body_beats_file_beats_saved_eval(quick, field):
    saved, in_file, in_body, in_flag = (SCALARS | LISTS)[field]
    eval_id = quick.create("evals", body=json.dumps(BASE | {field: saved}))
    before = quick.ask("evals", "retrieve", eval_id).json
    launch = ["--eval-id", eval_id]

    assert shown(quick.plan(*launch), field) == saved
    launch += ["--file", quick.write("e.yaml", json.dumps({field: in_file}))]
    assert shown(quick.plan(*launch), field) == in_file
    launch += ["--body", json.dumps({field: in_body})]
    assert shown(quick.plan(*launch), field) == in_body
    assert shown(quick.plan(*launch, *as_flags(field, in_flag)), field) == in_flag
    assert quick.ask("evals", "retrieve", eval_id).json == before


@pytest.mark.parametrize("field", sorted(LISTS.keys() - {"prompts", "agent", "judge_model"}))
def test_empty_list_turns_a_collection_off_and_null_keeps_it(quick, field):
    eval_id = quick.create("evals", body=json.dumps(BASE | {field: LISTS[field][0]}))

    assert shown(quick.plan(eval_id=eval_id, body=json.dumps({field: []})), field) == []
    kept = quick.plan(eval_id=eval_id, body=json.dumps({field: None}))
    assert shown(kept, field) == LISTS[field][0]


def test_configuration_adds_tools_and_a_launch_replaces_or_drops_them(quick):
    tools = {"cli": "install a", "mcp": json.dumps(server("a")), "skill": "acme/a"}
    eval_id = quick.create("evals", body=json.dumps(BASE), persona="A novice.", **tools)
    more = {"cli": ["install a", "install b"], "mcp": json.dumps(server("b")), "skill": "acme/b"}
    config = quick.create("evals", "configurations", eval_id=eval_id, name="more", **more)
    launch = {"eval_id": eval_id, "configuration_id": "more", "without": "skills"}

    plan = quick.plan(**launch).json
    assert (plan["clis"], plan["skills"]) == (["install a", "install b"], [])
    assert [s["name"] for s in plan["mcps"]] == ["a", "b"]
    assert (plan["eval_id"], plan["configuration_id"]) == (eval_id, config)
    assert quick.plan(**launch, cli="install c").json["clis"] == ["install c"]
    assert quick.plan(**launch, body='{"mcps": []}').json["mcps"] == []
    bare = quick.plan(configuration_id=config, without=["skills", "mcps", "clis", "persona"]).json
    assert (bare["clis"], bare["mcps"], bare["persona"]) == ([], [], None)
    assert quick.plan(**launch, body='{"persona": null}').json["persona"] is None
    assert quick.plan(configuration_id=config).json["skills"] == ["acme/a", "acme/b"]


def test_repository_and_environment_follow_the_same_order(quick):
    for name in ("saved", "config", "body", "flag"):
        quick.write(f"{name}-app/file", "")
        quick.create("environments", name=name, env=f"{name.upper()}=value")

    def both(name):
        return {"repository": f"{name}-app", "environment": name}

    def chosen(**launch):
        plan = quick.plan(**launch).json
        return plan["repository"].removeprefix(f"{quick.folder}/"), plan["env_names"]

    launch = {"eval_id": quick.create("evals", body=json.dumps(BASE), **both("saved"))}
    assert chosen(**launch) == ("saved-app", ["SAVED"])
    config = quick.create("evals", "configurations", name="c", **launch, **both("config"))
    assert chosen(**launch, configuration_id=config) == ("config-app", ["CONFIG"])
    launch |= {"configuration_id": config, "body": json.dumps(both("body"))}
    assert chosen(**launch) == ("body-app", ["BODY"])
    assert chosen(**launch, **both("flag")) == ("flag-app", ["FLAG"])


def test_variables_merge_by_name(quick):
    saved = {
        "var": ["A=saved", "B=saved", "C=saved", "GONE=1"],
        "env": "TOKEN",
        "setup_env": "ADMIN",
    }
    # Reversed, so that the secrets show.
    agent = 'command:echo "$A $B $C ${GONE-none} ${ADMIN-none}"; echo "$TOKEN $OTHER $THIRD" | rev'
    eval_id = quick.create(
        "evals", prompt="p", agent=agent, check='test "$ADMIN" = root-1', **saved
    )
    profile = ["TOKEN=profile-1", "OTHER=profile-2", "THIRD=profile-3", "ADMIN=profile-4"]
    quick.create("environments", name="test", env=profile)
    config = {"name": "c", "environment": "test", "var": ["B=config", "C=config"]}
    quick.create("evals", "configurations", eval_id=eval_id, **config)
    run = quick.ask(
        *("evals", "run", "--eval-id", eval_id, "--configuration-id", "c"),
        var="C=flag",
        unset="GONE",
        env=["TOKEN=flag-1", "ADMIN=root-1"],
        env_file=quick.write(".env", "TOKEN=file-1\nOTHER=file-2\n"),
    )

    variables, secrets = run.result["output"].splitlines()
    assert (run.code, variables) == (0, "saved config flag none none")
    assert secrets[::-1] == "flag-1 file-2 profile-3"


def test_configuration_of_a_files_eval_adds_to_its_lists_but_beats_it_in_nothing(quick):
    text = "prompts: [p]\nagent: command:true\nclis: ['true']\nvars: {A: file}"
    eval_id = quick.ask("evals", "run", file=quick.write("e.yaml", text)).json["eval_id"]
    config = {"name": "c", "cli": "install b", "var": ["A=config", "B=config"]}
    quick.create("evals", "configurations", eval_id=eval_id, **config)
    plan = quick.plan(file="e.yaml", configuration_id="c").json

    assert (plan["clis"], plan["vars"]) == (["true", "install b"], {"A": "file", "B": "config"})
