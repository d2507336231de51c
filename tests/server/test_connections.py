"""Choosing a server, and keeping its key safe."""

import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.cli import InProcess, Lightsage, wait_until


def test_profile_holds_no_key_and_a_pasted_url_must_match_it(server, remote):
    run_id = remote.run().json["id"]
    del remote.env["LIGHTSAGE_CONNECTION"]

    def retrieve(target, **options):
        return remote.ask("eval-runs", "retrieve", run_id=target, **options)

    assert retrieve(run_id).error["code"] == "not_found"
    assert retrieve(run_id, connection="team").json["id"] == run_id
    assert retrieve(run_id, api_url=server.url, api_key_env="TEAM_KEY").json["id"] == run_id
    assert retrieve(f"{server.url}/evals/runs/{run_id}?prompt=0").json["id"] == run_id
    assert (
        "no connection" in retrieve(f"{server.url}.other.test/evals/runs/{run_id}").error["message"]
    )
    assert retrieve(run_id, connection="team", api_url=server.url).error["code"] == "usage"
    assert (
        "--connection team"
        in remote("eval-runs", "retrieve", "--run-id", run_id, "--connection", "team").stdout
    )
    assert remote.key["key"].encode() not in remote.written()
    assert (remote.home / "connections.json").stat().st_mode & 0o777 == 0o600
    assert remote.ask("connections", "remove", "team").code == 0
    assert remote.ask("connections", "list").json["data"] == []


@pytest.mark.parametrize(
    ("name", "url", "variable", "cause"),
    [
        ("a", "http://studio.test", "KEY", "plain HTTP only to this machine"),
        ("a", "http://localhost.test", "KEY", "plain HTTP only to this machine"),
        ("a", "https://me:pw@studio.test", "KEY", "not a server's address"),
        ("a", "studio.test", "KEY", "not a server's address"),
        ("a", "https://studio.test", "lsk_0123", "not its value"),
        ("local", "https://studio.test", "KEY", "cannot be named"),
    ],
)
def test_unsafe_connection_is_refused(tmp_path, name, url, variable, cause):
    added = InProcess(tmp_path, {}).ask(
        "connections", "add", name, api_url=url, api_key_env=variable
    )

    assert cause in added.error["message"]


def test_new_key_says_what_it_can_do(tmp_path):
    def create(*flags):
        return InProcess(tmp_path, {}).inline("studio", "keys", "create", *flags).stdout

    full, narrow = create(), create("--scope", "studio:read", "--environment", "staging")

    assert full.startswith("lsk_") and "saved secrets" in full and "every scope" in full
    assert "studio:read" in narrow and "staging" in narrow
    assert "eval:" not in narrow and "every scope" not in narrow


def test_redirect_is_not_followed(tmp_path):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(307)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
        direct = {"api_url": f"http://127.0.0.1:{site.server_port}", "api_key_env": "KEY"}
        answer = InProcess(tmp_path, {"KEY": "made-up"}).ask("agents", "list", **direct)
        site.shutdown()

    assert (answer.error["code"], asked) == ("redirected", ["/v2/agents"])


def test_ctrl_c_cancels_a_remote_run(server, tmp_path):
    user = server.user(tmp_path, kind=Lightsage)
    process = user.start(agent="command:echo up; sleep 600")
    wait_until(lambda: process.run_id and user.trace())
    process.popen.send_signal(signal.SIGINT)
    run = process.wait()

    assert (run.code, run.json["status"]) == (130, "cancelled")
