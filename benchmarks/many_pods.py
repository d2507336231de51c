"""A simulation: the memory of one worker that holds 500 live attempts. It needs root.

The worker is the real command, and each attempt has a real supervisor, as the first process of its
own PID namespace. The cluster is a stand-in in this file, with TLS and WebSockets but no node.
"""

import asyncio
import json
import os
import resource
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from lightsage.backends.base import sandbox_program
from lightsage.backends.engine import Engine
from lightsage.backends.host_network import HostNetwork
from lightsage.backends.images import Images
from lightsage.cli.progress import Progress
from lightsage.core.settings import Settings

LIVE, LIMIT_MB = int(sys.argv[1]) if sys.argv[1:] else 500, 500
ENTER = (
    'for d in workspace dev/shm; do mount -t tmpfs none "$0/$d"; done; mount -t proc proc "$0/proc"'
)
ENTER += '; mount --bind /dev/null "$0/dev/null"; exec chroot "$0" "$@"'
RUNNING = {"phase": "Running", "containerStatuses": [{"name": "sandbox", "state": {"running": {}}}]}


def unpack_image(root):
    engine = Engine(settings := Settings())
    image = Images(engine, HostNetwork(settings), Progress(), None).for_run([], [])
    container = engine.api.create_container(image.id, ["true"])
    with subprocess.Popen(["tar", "-xC", root], stdin=subprocess.PIPE) as tar:
        tar.stdin.writelines(engine.patient.export(container))
    engine.api.remove_container(container)
    (root / "dev/null").touch()


class StandIn:
    def __init__(self, root):
        self.root, self.pods, self.watches = root, {}, []

    async def pods_route(self, request):
        if request.method == "POST":
            pod = {"metadata": (await request.json())["metadata"], "status": RUNNING}
            self.pods[pod["metadata"]["name"]] = pod
            for watch in self.watches:
                watch.put_nowait(pod)
        elif "watch" in request.query:
            await self.follow(request)
        items = list(self.pods.values()) if request.method == "GET" else []
        return web.json_response({"items": items, "metadata": {"resourceVersion": "1"}})

    async def follow(self, request):
        self.watches.append(changes := asyncio.Queue())
        for pod in self.pods.values():
            changes.put_nowait(pod)
        await (response := web.StreamResponse()).prepare(request)
        while True:
            event = {"type": "MODIFIED", "object": await changes.get()}
            await response.write(json.dumps(event).encode() + b"\n")

    async def delete(self, request):
        return web.json_response(self.pods.pop(request.match_info["name"], {}))

    async def execute(self, request):
        await (socket := web.WebSocketResponse(protocols=["v4.channel.k8s.io"])).prepare(request)
        command = ["unshare", "--pid", "--mount", "--kill-child", "sh", "-c", ENTER, self.root]
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        env = {"PATH": "/usr/sbin:/usr/bin:/bin"}
        child = await asyncio.create_subprocess_exec(
            *command, *sandbox_program("supervisor"), env=env, **pipes
        )

        async def answer():
            with suppress(ConnectionError):
                await socket.send_bytes(b"\1!")
                while data := await child.stdout.read(2**16):
                    await socket.send_bytes(b"\1" + data)
                await socket.send_bytes(b"\3{}")

        answering = asyncio.create_task(answer())
        async for message in socket:
            child.stdin.write(message.data[1:])
        child.stdin.close()
        await answering
        return socket


async def serve(folder, root):
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    made = ["-keyout", folder / "key", "-out", folder / "crt"]
    subprocess.run(["openssl", *options.split(), *made], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(folder / "crt", folder / "key")
    cluster, app, pods = StandIn(root), web.Application(), "/api/v1/namespaces/default/pods"
    app.router.add_route("*", pods, cluster.pods_route)
    app.add_routes(
        [
            web.delete(pods + "/{name}", cluster.delete),
            web.get(pods + "/{name}/exec", cluster.execute),
        ]
    )
    await (runner := web.AppRunner(app, handler_cancellation=True)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls, backlog=2048).start()
    server = {
        "server": f"https://127.0.0.1:{runner.addresses[0][1]}",
        "certificate-authority": str(folder / "crt"),
    }
    config = {
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": server}],
        "users": [{"name": "u", "user": {"token": "made-up"}}],
    }
    config["contexts"] = [{"name": "c", "context": {"cluster": "c", "user": "u"}}]
    (folder / "kubeconfig").write_text(json.dumps(config))


def usage(pid):
    """Its peak memory in MB, and its seconds of CPU."""
    peak = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return int(peak) / 1024, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


async def measure(folder, root):
    await serve(folder, root)
    (up := root / "tmp/up").mkdir()
    up.chmod(0o777)
    # A line every five seconds, as from a busy agent.
    agent = (
        "command:touch /tmp/up/$LIGHTSAGE_ATTEMPT_ID; until [ -e /tmp/go ]; do date; sleep 5; done"
    )
    command = [
        sys.executable,
        "-m",
        "lightsage",
        "evals",
        "run",
        "--backend",
        "kubernetes",
        "--json",
    ]
    command += ["--image", "prebuilt", "--prompt", "Wait.", "--agent", agent, "--check", "true"]
    command += ["--runs", str(LIVE), "--concurrency", str(LIVE)]
    env = os.environ | {
        "LIGHTSAGE_HOME": str(folder / "home"),
        "KUBECONFIG": str(folder / "kubeconfig"),
        "LIGHTSAGE_REGISTRY": "",
    }
    worker = await asyncio.create_subprocess_exec(
        *command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    began, output = time.monotonic(), asyncio.create_task(worker.stdout.read())
    while len(list(up.iterdir())) < LIVE:
        assert not output.done(), output.result()[:2000]
        await asyncio.sleep(0.5)
    started, (_, before) = time.monotonic() - began, usage(worker.pid)
    await asyncio.sleep(20)
    peak, after = usage(worker.pid)
    (root / "tmp/go").touch()
    while not output.done():
        with suppress(OSError, IndexError):
            peak = usage(worker.pid)[0]
        await asyncio.sleep(0.05)
    assert json.loads(output.result())["summary"]["passed"] == LIVE
    print(f"Simulation: {LIVE} attempts were live after {started:.0f} s, and all passed.")
    print(f"The worker's peak: {peak:.0f} MB. At rest: {(after - before) * 5:.0f}% of a core.")
    return peak


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as folder:
        (root := Path(folder, "root")).mkdir()
        unpack_image(root)
        peak = asyncio.run(measure(Path(folder), root))
    sys.exit(f"Over {LIMIT_MB} MB." if peak > LIMIT_MB else 0)


if __name__ == "__main__":
    main()
