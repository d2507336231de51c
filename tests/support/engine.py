"""Docker as the tests see it: small images, a server outside the sandboxes, a faulty engine."""

import hashlib
import io
import json
import re
import socket
import tarfile
import tempfile
import threading
from contextlib import closing, suppress

from lightsage.backends.engine import tags_of
from lightsage.backends.images import DEBIAN, LOCAL_DEBIAN
from lightsage.core.settings import Settings
from tests.support.cli import wait_until

RECIPES = {
    # Root, no bash, no libc.
    "busybox": """
        FROM {debian} AS build
        RUN apt-get update && apt-get install -y --no-install-recommends busybox-static \\
         && mkdir -p /r/bin /r/tmp && cp /bin/busybox /r/bin/ && /bin/busybox --install /r/bin
        FROM scratch
        COPY --from=build /r /
        ENTRYPOINT ["/bin/false"]
    """,
    "stranger": "FROM lightsage-test:busybox\nUSER 4321:4321\nENV FROM_IMAGE=yes",
    "no-shell": "FROM scratch\nCOPY Dockerfile /",
    # Root, and no Python or Node.
    "debian": "FROM {debian}",
    "mcp": """
        FROM {default}
        COPY ca.pem /tmp/ca.pem
        RUN cat /etc/ssl/certs/ca-certificates.crt /tmp/ca.pem > ~/ca.pem \\
         && pip install --cert ~/ca.pem --quiet mcp==2.4.1
    """,
}


def build_images(engine, certificates):
    debian = (engine.inspect(DEBIAN) or engine.inspect(LOCAL_DEBIAN))["Id"]
    default = max(engine.api.images("lightsage-default"), key=lambda image: image["Created"])["Id"]
    for name, recipe in RECIPES.items():
        dockerfile = recipe.format(debian=debian, default=default).encode()
        files = {"Dockerfile": dockerfile, "ca.pem": certificates}
        engine.build(f"lightsage-test:{name}", files, {}, lambda _: None)
    engine.patient.load_image(_foreign_image())


def _tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def _foreign_image():
    layer = _tar({"file": b"for another processor"})
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    config = {"architecture": "s390x", "os": "linux", "config": {}, "rootfs": rootfs}
    manifest = [{"Config": "c.json", "RepoTags": ["lightsage-test:s390x"], "Layers": ["l.tar"]}]
    documents = {"c.json": config, "manifest.json": manifest}
    return _tar({"l.tar": layer, **{n: json.dumps(d).encode() for n, d in documents.items()}})


def containers(engine, run_id):
    found = engine.api.containers(all=True, filters={"label": f"lightsage.run={run_id}"})
    return found + (engine.cluster.pods(run_id) if engine.cluster else [])


def remove_sandbox(engine, hostname):
    if engine.cluster:
        engine.cluster.call("DELETE", f"pods/{hostname}")
    else:
        engine.api.remove_container(hostname, force=True)


def run_images(engine, lightsage):
    home = Settings({"LIGHTSAGE_HOME": str(lightsage.home)}).home_id
    images = engine.api.images("lightsage-run", filters={"label": f"lightsage.home={home}"})
    return [tag for image in images for tag in tags_of(image)]


def remove_run_images(engine, lightsage):
    for tag in run_images(engine, lightsage):
        engine.remove_image(tag)


class Outside:
    """A server in a container of its own. It stands for the systems that setup and cleanup use."""

    def __init__(self, engine, script="exec python3 -u -m http.server 8000"):
        self._api = api = engine.api
        self._id = api.create_container("lightsage-test:mcp", ["bash", "-c", script])["Id"]
        api.start(self._id)
        (network,) = api.inspect_container(self._id)["NetworkSettings"]["Networks"].values()
        self.url = f"http://{network['IPAddress']}:8000"
        wait_until(lambda: re.search("Serving HTTP|running on", self._log()))

    def _log(self):
        return self._api.logs(self._id).decode()

    def tell(self, word):
        """A shell command that reports `word` to this server."""
        return f'curl -sS -o /dev/null "{self.url}/?{word}"'

    def heard(self):
        return re.findall(r"GET /\?(\S*)", self._log())

    def close(self):
        self._api.remove_container(self._id, force=True)


class FaultyEngine:
    """A socket in front of the real engine. `meddle` sees each request's head and body.

    It returns None to pass the request on, or a dict to pass it on with that JSON body, or bytes
    to answer in the engine's place.
    """

    def __init__(self, engine, meddle):
        assert engine.address.startswith("unix://"), "these tests need a local engine"
        self._target = engine.address.removeprefix("unix://")
        self._meddle = meddle
        self._folder = tempfile.TemporaryDirectory(dir="/tmp")  # Socket paths must be short.
        self._server = socket.socket(socket.AF_UNIX)
        self._server.bind(f"{self._folder.name}/docker.sock")
        self._server.listen(64)
        self.address = f"unix://{self._folder.name}/docker.sock"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while client := self._server.accept()[0]:
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.socket(socket.AF_UNIX) as upstream:
            upstream.connect(self._target)
            threading.Thread(target=copy_socket, args=(upstream, client), daemon=True).start()
            while data := client.recv(2**16):
                if re.match(rb"POST /v[\d.]+/containers/(create|\S+/start)", data):
                    data = self._meddled(data, client)
                upstream.sendall(data)
            upstream.shutdown(socket.SHUT_RDWR)

    def _meddled(self, data, client):
        head, _, body = data.partition(b"\r\n\r\n")
        length = re.search(rb"Content-Length: (\d+)", head)
        while len(body) < int(length[1]):
            body += client.recv(2**16)
        verdict = self._meddle(head.decode().split()[1], json.loads(body or "null"))
        if isinstance(verdict, bytes):
            client.sendall(verdict)
            return b""
        body = body if verdict is None else json.dumps(verdict).encode()
        return head.replace(length[0], b"Content-Length: %d" % len(body)) + b"\r\n\r\n" + body

    def close(self):
        self._server.close()
        self._folder.cleanup()


def copy_socket(source, target):
    with suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def engine_error(message):
    body = json.dumps({"message": message}).encode()
    head = b"HTTP/1.1 500 Error\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    return head % len(body) + body


def homebrew_stand_in(engine):
    """A git server whose `brew install` builds one formula, the `lightsage` stand-in."""
    script = r"""
        git init -q /tmp/brew && cd /tmp/brew && mkdir bin && cat > bin/brew <<'END'
#!/bin/sh
[ "$(id -u)" != 0 ] && [ "$*" = "install lightsagehq/tools/lightsage" ] || exit 1
install /workspace/tools/lightsage /home/linuxbrew/.linuxbrew/bin/
END
        chmod +x bin/brew && git add . && git commit -qm brew && git update-server-info
        cd .git && exec python3 -u -m http.server 8000
    """
    return closing(Outside(engine, script))
