"""A remote request reaches nothing of the server's own. Every target here is the test's own."""

import io
import subprocess
import tarfile
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lightsage.backends.public import may_reach
from tests.support.engine import remove_run_images
from tests.support.server import Server

TASK = {"prompts": ["Do it."], "agent": ["command:true"], "checks": ["true"]}


@pytest.fixture
def private(tmp_path):
    """A web and git server on loopback."""
    commit = "git init -q && git add . && git -c user.name=t -c user.email=t@localhost commit -qm m"
    (folder := tmp_path / "site").mkdir()
    (folder / "page").write_text("private page\n")
    (folder / "eval.yaml").write_text("checks: 'true'\n")
    subprocess.run(f"{commit} && git update-server-info", shell=True, cwd=folder, check=True)

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            site.asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as site:
        site.asked, site.url = [], f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
        yield site
        site.shutdown()


def test_request_that_names_the_servers_own_is_refused(server, tmp_path):
    http, file = server.http(server.key()), tmp_path / "SKILL.md"
    file.write_text("what it holds")
    paths = {name: str(file) for name in ("prompts_file", "env_file", "baseline")}
    paths |= {name: str(tmp_path) for name in ("repository", "skills", "cli_source", "check_files")}
    for field, value in [
        *paths.items(),
        ("mcps", f"@{file}"),
        ("repository", f"file://{tmp_path}"),
        ("repository", "git@git.test:a.git"),
        ("forward", [8000]),
        ("allow_hosts", ["localhost:8000"]),
        ("network", "host"),
        ("memory", "900t"),
        ("image", "lightsage-test:busybox"),
        ("env", ["HIS_OWN"]),
        ("env", {"HIS_OWN": "${HIS_OWN}"}),
    ]:
        answer = http.post("/v2/eval-runs", json=TASK | {field: value})
        assert (answer.status_code, "what it holds" in answer.text) == (400, False), field
    assert http.post("/v2/evals", json=TASK | {"network": "host"}).status_code == 400
    plan = http.post("/v2/eval-runs", json=TASK | {"prompts": [f"@{file}"], "dry_run": True})
    assert plan.json()["prompts"] == [f"@{file}"]


def test_eval_that_was_saved_on_the_server_gives_no_way_in(server, tmp_path):
    options = ["--prompt", "p", "--agent", "command:ls", "--repository", str(tmp_path)]
    saved = server.operator.inline("evals", "create", *options, "--json").json
    answer = server.http(server.key("default")).post("/v2/eval-runs", json={"eval_id": saved["id"]})

    assert "does not allow its own folders" in answer.text


def test_upload_cannot_lead_out_of_its_folder(server, tmp_path):
    http = server.http(server.key())

    def launch(*entries):
        with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as tar:
            for name, target in entries:
                entry = tarfile.TarInfo(name)
                entry.type, entry.linkname = (
                    (tarfile.SYMTYPE, target) if target else (entry.type, "")
                )
                tar.addfile(entry)
        upload = http.post("/v2/uploads", content=data.getvalue()).json()["id"]
        foreign = server.http(server.key()).post(
            "/v2/eval-runs", json=TASK | {"repository": upload}
        )
        assert "There is no upload_" in foreign.text
        return http.post("/v2/eval-runs", json=TASK | {"check_files": upload}).json()["detail"]

    assert "leads out" in launch((f"{tmp_path}/made", ""))
    assert "leads out" in launch((f"../../{tmp_path}/made", ""))
    assert "cannot be unpacked" in launch(("link", str(tmp_path)), ("link/made", ""))
    assert list(tmp_path.iterdir()) == []


def attempt_to_reach(user, private):
    fetch = f"curl -sS --noproxy '' {private.url}/page"
    agent = f"command:{fetch}; cat ~/fetched; ls /sys/class/net; env | grep -c kept-here"
    return user.run(agent=agent, cli=f"{fetch} > ~/fetched").result["output"]


def test_private_address_is_out_of_reach(remote, private):
    refusal = "127.0.0.1 is not an allowed host in this sandbox.\n"

    assert attempt_to_reach(remote, private) == refusal * 2 + "lo\n0\n"
    cloned = remote.run(repository=f"{private.url}/.git")
    assert "is a private address" in cloned.json["error"]["message"]
    installed = remote.run(cli=f"curl -f --noproxy '' {private.url}/page | sh")
    assert "LIGHTSAGE_ALLOW_PRIVATE" in installed.json["error"]["message"]
    assert private.asked == []


def test_operator_can_allow_one(engine, private, tmp_path):
    env = {"LIGHTSAGE_ALLOW_PRIVATE": private.url.removeprefix("http://")}
    with closing(Server(tmp_path, env)) as server:
        user = server.user(tmp_path / "user")

        assert attempt_to_reach(user, private).startswith("private page\n" * 2)
        cloned = user.run(
            agent="command:ls", repository=f"{private.url}/.git", file="../site/eval.yaml"
        )
        assert cloned.result["output"] == "page\n"
    remove_run_images(engine, server.operator)


@pytest.mark.parametrize(
    "address",
    [
        "0.0.0.0",
        "10.1.2.3",
        "100.64.0.1",
        "127.9.9.9",
        "169.254.1.1",
        "172.17.0.1",
        "192.168.0.1",
        "224.0.0.1",
        "::",
        "::1",
        "fe80::1%eth0",
        "fd00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
    ],
)
def test_addresses_that_are_not_public(address):
    """Only the rule is asked. Nothing connects."""
    assert not may_reach(address, ["a.test", "10.9.0.0/16"])


def test_public_and_excepted_addresses():
    assert all(may_reach(a, ["10.9.0.0/16"]) for a in ("93.184.216.34", "2606:2800::1", "10.9.0.1"))
