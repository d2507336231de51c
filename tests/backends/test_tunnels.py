"""`--allow-host` and `--forward`."""

import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from scripted_model import Shell

from lightsage.backends.tunnels import is_allowed
from tests.support.engine import Outside
from tests.support.model import CODEX

CODE = "curl -s -m 20 -o /dev/null -w '%{http_code} '"


@pytest.fixture
def local(tmp_path):
    (tmp_path / "large").write_bytes(b"x" * 5_000_000)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_port
        server.shutdown()


def test_only_the_allowed_host_is_reachable(lightsage, engine, outside, local):
    with closing(Outside(engine)) as other:
        tries = [
            f"{outside.url}/?plain",
            f"--proxytunnel {outside.url}/?tunnelled",
            f"{other.url}/?plain",
            f"--proxytunnel {other.url}/?tunnelled",
            f"--noproxy '*' {other.url}/?direct",
            f"http://localhost:{local}/",
            f"--noproxy '' http://localhost:{local}/",
            f"--noproxy '' http://127.0.0.1:{local}/",
        ]
        agent = "command:" + "; ".join(f"{CODE} {words}" for words in tries)
        run = lightsage.run(agent=agent, allow_host=outside.url.removeprefix("http://"))

        assert run.result["output"].split() == ["200", "200", "403", *["000"] * 3, "403", "403"]
        assert (outside.heard(), other.heard()) == (["plain", "tunnelled"], [])
    refused = [event["message"] for event in lightsage.trace() if event["type"] == "host_refused"]
    assert refused == [other.url[7:], f"localhost:{local}", f"127.0.0.1:{local}"]


@pytest.mark.conformance
@pytest.mark.usefixtures("enforcing")
def test_forwarded_port_serves_every_step_and_fetches_are_noted(lightsage, model, local):
    url = f"http://localhost:{local}"
    model.steps = [Shell(f"curl -si {url}/docs/guessed"), Shell(f"curl -s {url}/large | wc -c")]
    whole = f"test $(curl -s {url}/large | wc -c) = 5000000"
    options = {"before_run": whole, "setup_command": whole, "check": whole}
    result = lightsage.run(agent=CODEX, forward=local, network="none", **options).result

    assert result["passed"] is True
    assert result["fetched_urls"] == [
        {"url": f"{url}/docs/guessed", "status": 404},
        {"url": f"{url}/large", "status": None},
    ]
    assert lightsage.run(allow_host=f"127.0.0.1:{local}", check=whole).code == 0


@pytest.mark.parametrize(
    ("host", "port", "allowed"),
    [
        ("Docs.Acme.test.", 443, True),
        ("acme.test", 443, False),
        ("evilacme.test", 443, False),
        ("docs.acme.test.evil.test", 443, False),
        ("api.test", 8443, True),
        ("api.test", 443, False),
    ],
)
def test_allowed_names(host, port, allowed):
    assert is_allowed(host, port, ["*.acme.test", "api.test:8443"]) is allowed
