"""Write-only values stay out of everything that is stored, shown or judged."""

import base64
import json
import subprocess
from urllib.parse import quote

import pytest
from scripted_model import Raw, Shell

from tests.support.cli import wait_until
from tests.support.engine import containers
from tests.support.model import CLAUDE, CODEX

pytestmark = pytest.mark.conformance

SECRET = 'sk/9f2c+"q7" é&Zr41'
FORMS = [SECRET, json.dumps(SECRET)[1:-1], quote(SECRET, safe=""), "9f2c", "Zr41"]
FORMS.append(base64.b64encode(SECRET.encode()).decode())


def assert_nowhere(lightsage, model, forms):
    sent = json.dumps([request.body for request in model.judge_requests], ensure_ascii=False)
    everything = lightsage.written() + sent.encode()
    assert [form for form in forms if form.encode() in everything] == []


@pytest.mark.docker_only
def test_secret_is_in_no_argv_image_or_inspect(lightsage, engine, model):
    secret = "tok_5d41402abc4b2a76b971"
    process = lightsage.start(
        image="lightsage-test:busybox",
        env=f"TOKEN={secret}",
        cli='mkdir -p ~/.tool; echo "token=$TOKEN" | tee ~/.tool/login',
        agent="command:cat ~/.tool/login; until [ -e go ]; do sleep 0.05; done",
        check='grep -q "$TOKEN" ~/.tool/login',
    )
    wait_until(lambda: process.run_id and lightsage.retrieve().json["progress"]["running"])
    # By its image, since the container that made the image may still be listed.
    ours = {"ancestor": f"lightsage-run:{process.run_id}", "status": "running"}
    (container,) = wait_until(lambda: engine.api.containers(filters=ours))

    inspected = engine.api.inspect_container(container)
    assert inspected["HostConfig"]["LogConfig"]["Type"] == "none"
    assert secret not in json.dumps(inspected)
    assert secret.encode() not in b"".join(engine.patient.get_image(inspected["Image"]))
    assert secret not in subprocess.check_output(["ps", "-Awwo", "args"], text=True)

    engine.api.exec_start(engine.api.exec_create(container, "touch /workspace/go"))
    run = process.wait()
    assert (run.code, run.result["output"]) == (0, "token=[secret:TOKEN]\n")
    assert run.json["env_names"] == ["TOKEN"]
    assert run.json["install_output"][0]["output"] == "token=[secret:TOKEN]\n"
    assert_nowhere(lightsage, model, [secret])
    assert engine.inspect(inspected["Image"]) is None
    assert containers(engine, process.run_id) == []


@pytest.mark.parametrize("agent", ["command", CLAUDE, CODEX])
def test_printed_secret_is_masked_in_every_form(lightsage, model, agent):
    python = "import json, os, urllib.parse as u; t = os.environ['TOKEN']"
    script = (
        'echo "$TOKEN"; printf %s "${TOKEN:0:9}"; sleep 0.5; echo "${TOKEN:9}";'
        f"python3 -c \"{python}; print(json.dumps(t)); print(u.quote(t, safe=''))\";"
        'printf %s "$TOKEN" | base64; echo "key=$TOKEN" > .env; touch "${TOKEN//\\//%2F}"; rm sk*'
    )
    model.steps = [Shell(script), f"The token is {SECRET}."]
    lightsage.env["TOKEN"] = SECRET
    run = lightsage.run(
        prompt=f"Use {SECRET}.",
        agent=f"command:{script}" if agent == "command" else agent,
        env="TOKEN",
        setup_command='echo "$TOKEN"',
        check='echo "$TOKEN"; false',
        cleanup_command='echo "$TOKEN"',
        judge="It works.",
    )
    trace = lightsage.trace()
    lightsage.analysis(run.result)

    printed = "".join(e["message"] for e in trace if e["type"] in ("message", "tool_result"))
    mask = "[secret:TOKEN]"
    assert f'{mask}\n{mask}\n"{mask}"\n{mask}\n{mask}' in printed
    assert f"+key={mask}" in model.judge_requests[0].user_texts[0]
    assert_nowhere(lightsage, model, [form for form in FORMS if len(form) > 4])


def test_short_value_spoils_no_output(lightsage):
    agent = """command:echo '{"n":1}'; env | grep ^FLAG"""
    assert (
        lightsage.run(agent=agent, env="FLAG=1").result["output"] == '{"n":1}\nFLAG=[secret:FLAG]\n'
    )


def test_cut_leaves_no_half_of_a_secret(lightsage, model):
    flood = 'yes "$TOKEN" | head -c $((37 * 1000000))'
    lightsage.run(agent=f"command:{flood}", check=flood, env="TOKEN=QQQ-" + "z" * 28 + "-WWW")
    lightsage.trace()

    assert_nowhere(lightsage, model, ["QQQ", "zzz", "WWW"])


def test_credentials_typed_into_urls_and_servers_are_masked(lightsage, model):
    server = {
        "name": "api",
        "url": "https://example.test/mcp?api_key=query-key-77",
        "headers": {"Authorization": "Bearer header-token-88", "X-Pin": "42"},
    }
    options = {"mcp": json.dumps(server), "cli": "echo https://bot:url-password-99@example.test/x"}
    lightsage.run("--dry-run", **options)
    result = lightsage.run(agent='command:cat "$LIGHTSAGE_MCP_CONFIG"', **options).result

    assert '"Authorization": "[secret:AUTHORIZATION]"' in result["output"]
    assert_nowhere(lightsage, model, ["query-key-77", "header-token-88", "url-password-99"])


@pytest.mark.parametrize(
    ("agent", "key", "header"),
    [(CLAUDE, "ANTHROPIC_API_KEY", "x-api-key"), (CODEX, "OPENAI_API_KEY", "authorization")],
)
@pytest.mark.usefixtures("enforcing")
def test_provider_key_never_enters_the_sandbox(lightsage, model, agent, key, header):
    model.steps = [Shell("env; cat /proc/[0-9]*/environ /dev/shm/lightsage/* | tr '\\0' '\\n'")]
    assert lightsage.run(agent=agent, network="none").code == 0

    first, second = model.agent_requests
    assert first.headers[header].endswith(model.env[key])
    assert "LIGHTSAGE_RUN_ID" in second.tool_results[0]
    assert "made-up" not in json.dumps(second.body)


def test_key_quoted_by_a_provider_is_masked(lightsage, model):
    key = model.env["OPENAI_API_KEY"]
    model.steps = [Raw(401, json.dumps({"error": {"message": f"Incorrect key {key}"}}))]
    result = lightsage.run(agent=CODEX).result

    assert "[secret:OPENAI_API_KEY]" in result["error"]["message"]
    assert_nowhere(lightsage, model, [key])


def test_secrets_in_a_servers_arguments_are_masked(lightsage, model):
    args = ["--header", "Authorization: Bearer header-arg-11", "-e", "API_KEY=docker-arg-22"]
    args += ["--api-key=joined-arg-33", "--token", "split-arg-44=="]
    server = {"name": "a", "command": "x", "args": args, "env": {"A": "${B:-default-55}"}}
    run = lightsage.run(agent='command:cat "$LIGHTSAGE_MCP_CONFIG"', mcp=json.dumps(server))

    assert '"API_KEY=[secret:API_KEY]"' in run.result["output"]
    assert_nowhere(lightsage, model, ["arg-11", "arg-22", "arg-33", "arg-44", "default-55"])


def test_quoted_hand_off_is_masked_without_its_quotes(lightsage):
    setup = """echo 'KEY="'quoted-value-$((60 + 6))'"' >> $LIGHTSAGE_ENV"""
    run = lightsage.run(setup_command=setup, agent="command:eval echo $KEY")

    assert run.result["output"] == "[secret:KEY]\n"


def test_hard_links_to_a_withheld_file_keep_its_content(lightsage):
    cli = 'echo "$TOKEN" > a; ln a b'
    check = 'grep -q "$TOKEN" a && grep -q "$TOKEN" b'

    assert lightsage.run(cli=cli, check=check, env="TOKEN=linked-secret").code == 0
