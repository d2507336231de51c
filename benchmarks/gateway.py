"""What the gateway adds to a reply's first byte, and how soon a real agent asks its model."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "examples/demo"))
from scripted_model import ScriptedModel

ADDED_LIMIT_MS, START_LIMIT = 10, 1.0
AGENTS = ["claude-code:claude-opus-4-8", "codex:gpt-5.4", "gemini-cli:gemini-2.5-pro"]
AGENTS += ["opencode:anthropic/claude-opus-4-8"]
# In the sandbox: 16 streams stay open through the gateway while short replies are timed.
CLIENT = """
import http.client, json, os, statistics, threading, time
def ask(url, body):
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    began = time.perf_counter()
    connection.request("POST", "/v1/messages", body, {"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
    reply = connection.getresponse()
    reply.read(1)
    taken = time.perf_counter() - began
    reply.read()
    return 1000 * taken
gateway, direct = os.environ["ANTHROPIC_BASE_URL"], os.environ["DIRECT"]
for _ in range(16):
    threading.Thread(target=ask, args=(gateway, "{}"), daemon=True).start()
time.sleep(2)
body = json.dumps({"model": "claude-opus-4-8", "history": "x" * 50_000})
pairs = [(ask(direct, body), ask(gateway, body)) for _ in range(200)]
print(json.dumps(list(map(statistics.median, zip(*pairs)))))
"""


class Streams(BaseHTTPRequestHandler):
    """An empty request gets 50 chunks a second without end; any other a short reply."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        endless = len(self.rfile.read(int(self.headers["content-length"]))) < 10
        head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"
        self.wfile.write(head + b"transfer-encoding: chunked\r\n\r\n")
        try:
            self._chunk({"type": "message_start", "message": {"usage": {"input_tokens": 9}}})
            while endless:
                time.sleep(0.02)
                self._chunk({"type": "content_block_delta", "delta": {"text": "word "}})
            self._chunk({"type": "message_stop"})
            self.wfile.write(b"0\r\n\r\n")
        except ConnectionError:
            self.close_connection = True

    def _chunk(self, event):
        data = f"data: {json.dumps(event)}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


class Clocked(ScriptedModel):
    asked = []

    def act(self, request):
        self.asked.append(time.time())
        return "Done."


def run(env, *options):
    command = [sys.executable, "-m", "lightsage", "evals", "run", "--json", *options]
    with tempfile.TemporaryDirectory() as home:
        env = {**os.environ, **env, "LIGHTSAGE_HOME": home}
        done = subprocess.run(command, env=env, capture_output=True, check=True)
    return json.loads(done.stdout)["results"]


def added_ms(keys):
    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer(("127.0.0.1", 0), Streams) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        options = ["--prompt", CLIENT, "--agent", "command:python3 -", "--var", f"DIRECT={url}"]
        (result,) = run(keys | {"ANTHROPIC_BASE_URL": url}, *options, "--network", "host")
        server.shutdown()
    direct, through = json.loads(result["output"])
    print(f"First byte: {direct:.1f} ms direct, {through:.1f} ms through the gateway")
    return through - direct


def start_seconds(model, agent):
    model.asked.clear()
    options = ["--prompt", "Say done.", "--agent", agent, "--runs", "5", "--concurrency", "1"]
    results = run(model.env, *options, "--network", "none")
    begun = [datetime.fromisoformat(result["started_at"]).timestamp() for result in results]
    ended = [datetime.fromisoformat(result["completed_at"]).timestamp() for result in results]
    asked = statistics.median(a - b for a, b in zip(model.asked, begun, strict=True))
    spans = zip(begun, ended, results, strict=True)
    # All of the attempt that was not the agent: a bound on the time before its process starts.
    ours = statistics.median(end - began - r["latency_ms"] / 1000 for began, end, r in spans)
    print(f"{agent:36} started within {ours:.2f} s, asked its model after {asked:.2f} s")
    return ours


def main():
    with Clocked() as model:
        added = added_ms(model.env)
        slowest = max(start_seconds(model, agent) for agent in AGENTS)
    sys.exit("Over a limit." if added > ADDED_LIMIT_MS or slowest > START_LIMIT else 0)


if __name__ == "__main__":
    main()
