"""A company's own authority is trusted where it is named, and nowhere else."""

import json
import shutil
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

# With no key usage, which Python's strict mode asks for.
RECIPE = """
new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -config /dev/null"
for name in own other; do
    $new -subj /CN=$name -addext basicConstraints=CA:TRUE -keyout $name.key -out $name.pem
done
$new -subj /CN=server -addext subjectAltName=IP:127.0.0.1 -CA own.pem -CAkey own.key \\
    -keyout key.pem -out cert.pem
"""


@pytest.fixture
def server(tmp_path):
    class Refusing(BaseHTTPRequestHandler):
        def answer(self):
            server.reached = True
            self.send_error(403)

        do_GET = do_POST = answer

    subprocess.run(["sh", "-ec", RECIPE], cwd=tmp_path, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.reached = False
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def ask_a_server(lightsage, address, authority):
    lightsage.env |= {"SSL_CERT_FILE": str(authority), "no_proxy": "127.0.0.1", "KEY": "made-up"}
    lightsage.ask("connections", "add", "team", api_url=f"https://{address}", api_key_env="KEY")
    return lightsage("eval-runs", "list", "--connection", "team")


def ask_docker(lightsage, address, authority):
    lightsage.env |= {"DOCKER_HOST": f"tcp://{address}", "DOCKER_TLS_VERIFY": "1"}
    lightsage.env["DOCKER_CERT_PATH"] = str(authority.parent)
    lightsage.env["REQUESTS_CA_BUNDLE"] = str(authority.with_name("other.pem"))
    return lightsage("doctor")


def ask_a_cluster(lightsage, address, authority):
    cluster = {"server": f"https://{address}", "certificate-authority": str(authority)}
    config = {
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": cluster}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "users": [{"name": "u", "user": {"token": "made-up"}}],
    }
    (path := authority.with_name("kubeconfig")).write_text(json.dumps(config))
    lightsage.env |= {"KUBECONFIG": str(path), "no_proxy": "127.0.0.1"}
    return lightsage("doctor", "--backend", "kubernetes")


@pytest.mark.parametrize("ask", [ask_a_server, ask_docker, ask_a_cluster])
@pytest.mark.parametrize("named", ["own", "other"])
def test_only_the_named_authority_is_trusted(lightsage, server, tmp_path, ask, named):
    authority = shutil.copy(tmp_path / f"{named}.pem", tmp_path / "ca.pem")
    outcome = ask(lightsage, f"127.0.0.1:{server.server_port}", authority)

    assert server.reached == (named == "own"), outcome
    assert ("CERTIFICATE_VERIFY_FAILED" in outcome.stdout + outcome.stderr) == (named == "other")
