"""An application's endpoint on loopback, and endpoints that go wrong."""

import asyncio
import json
import socket
import threading

import uvicorn
from catalog_evals import evals as catalog

SERVICE_KEY = "made-up-service-key-0123456789abcdef"


class Application:
    """It serves `app`, which a test may replace."""

    def __init__(self):
        self.app, self.methods = catalog.asgi(SERVICE_KEY), []
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/api/evals"
        options = {"lifespan": "off", "log_config": None, "log_level": "critical", "ws": "none"}
        self._server = uvicorn.Server(uvicorn.Config(self, interface="asgi3", **options))
        threading.Thread(target=self._server.run, args=([listener],), daemon=True).start()

    async def __call__(self, scope, receive, send):
        self.methods.append(scope["method"])
        await self.app(scope, receive, send)

    def publish(self, evals):
        self.app = evals.asgi(SERVICE_KEY)

    def on_post(self, app):
        real = self.app

        async def either(scope, receive, send):
            await (app if scope["method"] == "POST" else real)(scope, receive, send)

        self.app = either

    def rewrite(self, change):
        """`change` gets a true stream's lines, and returns the chunks to send in their place."""
        real = self.app

        async def app(scope, receive, send):
            lines = []

            async def keep(message):
                lines.extend([json.loads(message["body"])] if "body" in message else [])

            await real(scope, receive, keep)
            await canned(200, change(lines))(scope, receive, send)

        self.on_post(app)

    def target(self, **fields):
        own = {"url": self.url, "serviceKey": SERVICE_KEY, "allowInsecureHttp": True}
        return {"id": "catalog", "name": "Catalogue", "environment": "staging", **own, **fields}

    def close(self):
        self._server.should_exit = self._server.force_exit = True


HANG, DIE = object(), object()


def canned(status, chunks=(), **headers):
    async def app(scope, receive, send):
        pairs = [(k.replace("_", "-").encode(), v.encode()) for k, v in headers.items()]
        await send({"type": "http.response.start", "status": status, "headers": pairs})
        for chunk in chunks:
            if chunk is DIE:
                raise RuntimeError("It dies.")
            while chunk is HANG:
                if (await receive())["type"] == "http.disconnect":
                    return
            body = chunk if isinstance(chunk, bytes) else json.dumps(chunk).encode() + b"\n"
            await send({"type": "http.response.body", "body": body, "more_body": True})
            await asyncio.sleep(0)
        await send({"type": "http.response.body"})

    return app


def one_case(*steps, suite_id="s"):
    steps = steps or [{"message": "Hi", "expect": {"type": "answer"}}]
    return [{"id": suite_id, "cases": [{"id": "c", "steps": list(steps)}]}]
