"""A stand-in for the model providers. It plays scripts; nothing in it thinks.

It speaks enough of Anthropic's, OpenAI's and Google's APIs for the real agents and the judge.
Subclasses say what the agent does next and what the judge answers.
"""

import json
import sys
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Shell:
    command: str


@dataclass
class Mcp:
    server: str
    tool: str
    arguments: dict


@dataclass
class Tool:
    """One of the harness's own tools, by its own name."""

    name: str
    arguments: dict
    namespace: str | None = None


@dataclass
class Raw:
    """Sent as it is, in place of a model's reply."""

    status: int
    body: str
    content_type: str = "application/json"
    missing: int = 0
    """Bytes that are promised and never sent."""
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def is_judge(self):
        return not self.body.get("stream") and ":stream" not in self.path

    @property
    def harness(self):
        if "opencode" in self.headers.get("user-agent", ""):
            return "opencode"
        if ":stream" in self.path:
            return "gemini-cli"
        return "claude-code" if "/messages" in self.path else "codex"

    @property
    def user_texts(self):
        texts = []
        for turn in self._turns:
            if turn.get("role") == "user":
                content = turn.get("content") or turn.get("parts")
                blocks = [{"text": content}] if isinstance(content, str) else content
                texts += [block["text"] for block in blocks if "text" in block]
        return texts

    @property
    def tool_results(self):
        """Every request holds the whole history, so these tell how far a script has got."""
        results = [t["output"] for t in self._turns if t.get("type") == "function_call_output"]
        results += [t["content"] for t in self._turns if t.get("role") == "tool"]
        for turn in self._turns:
            results += [
                p["functionResponse"] for p in turn.get("parts", ()) if "functionResponse" in p
            ]
            if isinstance(turn.get("content"), list):
                results += [b.get("content") for b in turn["content"] if b["type"] == "tool_result"]
        return [result if isinstance(result, str) else json.dumps(result) for result in results]

    @property
    def _turns(self):
        return self.body.get("messages") or self.body.get("input") or self.body["contents"]

    def block(self, name):
        """The lines of one part of the judge's input."""
        inside = self.user_texts[0].split(f"<{name}>\n")[1].split(f"\n</{name}>")[0]
        return inside.split("\n")

    @property
    def evidence(self):
        return [json.loads(line) for line in self.block("evidence")]


class ScriptedModel:
    def __init__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def env(self):
        """Points every provider here, with keys that are made up."""
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "made-up-anthropic-key-0001",
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "made-up-openai-key-0002",
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GEMINI_API_KEY": "made-up-google-key-0003",
        }

    def act(self, request):
        """The agent's next step: a Shell, Mcp, Tool or Raw, or text to end with."""
        raise NotImplementedError

    def judge(self, request):
        """The judge's reply, as text or a Raw."""
        raise NotImplementedError

    def reply(self, request):
        step = self.judge(request) if request.is_judge else self.act(request)
        if isinstance(step, Raw):
            return step
        if request.is_judge:
            return Raw(200, json.dumps(_completion(request.path, step)))
        step = _as_tool(request, step)
        if ":stream" in request.path:
            events = _generated(step)
        elif "/chat/completions" in request.path:
            events = _chunks(request, step)
        else:
            events = _messages(request, step) if "/messages" in request.path else _responses(step)
        names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
        lines = (f"{name}data: {json.dumps(e)}\n\n" for name, e in zip(names, events, strict=True))
        done = "data: [DONE]\n\n" if "/chat/completions" in request.path else ""
        return Raw(200, "".join(lines) + done, "text/event-stream")


def _as_tool(request, step):
    """Each harness has its own names for the shell and for an MCP tool."""
    if isinstance(step, Shell):
        if request.harness == "codex":
            return Tool("exec_command", {"cmd": step.command, "yield_time_ms": 30_000})
        names = {"claude-code": "Bash", "gemini-cli": "run_shell_command", "opencode": "bash"}
        return Tool(names[request.harness], {"command": step.command, "description": "A step."})
    if isinstance(step, Mcp) and request.harness != "codex":
        names = {"claude-code": "mcp__{}__{}", "gemini-cli": "mcp_{}_{}", "opencode": "{}_{}"}
        return Tool(names[request.harness].format(step.server, step.tool), step.arguments)
    return step


def _generated(step):
    if isinstance(step, Tool):
        parts = [{"functionCall": {"name": step.name, "args": step.arguments}}]
    else:
        parts = [{"text": step[: len(step) // 2]}, {"text": step[len(step) // 2 :]}]
    events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    events[-1]["candidates"][0]["finishReason"] = "STOP"
    usage = {"promptTokenCount": 1100, "cachedContentTokenCount": 1000, "totalTokenCount": 1120}
    events[-1]["usageMetadata"] = usage | {"candidatesTokenCount": 15, "thoughtsTokenCount": 5}
    return events


def _chunks(request, step):
    delta, reason = {"content": step}, "stop"
    if isinstance(step, Tool):
        function = {"name": step.name, "arguments": json.dumps(step.arguments)}
        call = {"index": 0, "id": _id("call"), "type": "function", "function": function}
        delta, reason = {"tool_calls": [call]}, "tool_calls"
    usage = {"prompt_tokens": 1100, "completion_tokens": 20}
    usage["prompt_tokens_details"] = {"cached_tokens": 1000}
    choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": reason}
    asked = request.body.get("stream_options", {}).get("include_usage")
    return [{"choices": [choice]}, *([{"choices": [], "usage": usage}] if asked else [])]


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def _completion(path, text):
    """Each uses 500 tokens of input and 50 of output."""
    if "/messages" in path:
        usage = {"input_tokens": 500, "output_tokens": 50}
        return {"type": "message", "content": [{"type": "text", "text": text}], "usage": usage}
    if "/chat/completions" in path:
        usage = {"prompt_tokens": 500, "completion_tokens": 50}
        return {"choices": [{"message": {"content": text}}], "usage": usage}
    usage = {"promptTokenCount": 500, "candidatesTokenCount": 30, "thoughtsTokenCount": 20}
    return {"candidates": [{"content": {"parts": [{"text": text}]}}], "usageMetadata": usage}


def _messages(request, step):
    if isinstance(step, Tool):
        block = {"type": "tool_use", "id": _id("toolu"), "name": step.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}
    usage = {"input_tokens": 100, "cache_read_input_tokens": 1000, "output_tokens": 1}
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "content": []}
    stop = {"stop_reason": "tool_use" if isinstance(step, Tool) else "end_turn"}
    return [
        {
            "type": "message_start",
            "message": {**message, "model": request.body["model"], "usage": usage},
        },
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]


def _responses(step):
    if isinstance(step, str):
        content = [{"type": "output_text", "text": step}]
        item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
    else:
        item = {"type": "function_call", "id": _id("fc"), "call_id": _id("call")}
        item["arguments"] = json.dumps(step.arguments)
        if isinstance(step, Mcp):
            item |= {"namespace": f"mcp__{step.server.replace('-', '_')}", "name": step.tool}
        else:
            item |= {"name": step.name, **({"namespace": step.namespace} if step.namespace else {})}
    usage = {"input_tokens": 1100, "output_tokens": 20, "total_tokens": 1120}
    usage["input_tokens_details"] = {"cached_tokens": 1000}
    response = {"id": _id("resp"), "created_at": 1, "model": "scripted"}
    place = {"output_index": 0, "item": item | {"status": "completed"}}
    text = {"type": "response.output_text.delta", "item_id": item["id"], "delta": step}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.added", **place},
        *([text] if isinstance(step, str) else []),
        {"type": "response.output_item.done", **place},
        {"type": "response.completed", "response": {**response, "usage": usage}},
    ]


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # An agent may hang up at any time.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.model.reply(Request(self.path, headers, body))
        data = reply.body.encode()
        self.send_response(reply.status)
        self.send_header("content-type", reply.content_type)
        self.send_header("content-length", str(len(data) + reply.missing))
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
