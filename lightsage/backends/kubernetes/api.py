"""The connection to a cluster, and its errors in our words.

Objects stay plain JSON: the client's models take a second to import, and more to fill.
"""

import json
import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import urllib3
import websocket
from kubernetes import config
from kubernetes.client.api_client import ApiClient
from kubernetes.client.configuration import Configuration
from kubernetes.client.exceptions import ApiException
from kubernetes.stream.ws_client import create_websocket, get_websocket_url

from lightsage.backends.kubernetes.config import PREFIX, read_pod_settings
from lightsage.backends.tls import accept_plain_authorities
from lightsage.core.errors import CancelledError, LightsageError, SandboxLostError
from lightsage.core.settings import Settings
from lightsage.core.text import one_line
from lightsage.providers.pace import retry_after

Json = dict[str, Any]
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_REQUEST_SECONDS = 30
_WATCH_SECONDS = 240
_CONNECTIONS = 32
# After a login that did not help. The plugin may open a browser each time.
_LOGIN_PAUSE = 30
_BROKEN = (OSError, urllib3.exceptions.HTTPError, websocket.WebSocketException, ApiException)
# The client tells of a full pool and a closed connection, which are no news to a user.
for _name in ("urllib3.connectionpool", "websocket"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class ApiError(SandboxLostError):
    """With no `status`, the server was not reached."""

    def __init__(self, cluster: str, status: int, cause: str, pause: float = 0) -> None:
        self.status, self.cause, self.pause = status, one_line(cause, 400).rstrip("."), pause
        self.is_passing = status in (0, 408, 429) or status >= 500
        # A login plugin that fails leaves the client with no credentials.
        self.needs_login = status == 401 or "system:anonymous" in cause
        code, words, remedy = "cluster_refused", "answered", ""
        if status == 429:
            code, words, remedy = "api_throttled", "is throttling us", "Lower --concurrency."
        elif self.is_passing:
            code, words, remedy = "cluster_unreachable", "is not reachable", "Check that it is up."
        elif self.needs_login:
            remedy = "Log in again, as you would for kubectl."
        elif " cannot " in cause:
            remedy = "`lightsage doctor --backend kubernetes` checks the rights."
        super().__init__(code, f"The cluster at {cluster} {words}: {self.cause}.", remedy)


def _load(settings: Settings, context: str | None) -> tuple[Configuration, str | None, str]:
    """With its context and namespace. As for kubectl, a kubeconfig beats the pod's own account."""
    found = Configuration()
    path = settings.get("KUBECONFIG") or str(Path("~/.kube/config").expanduser())
    own = settings.get("KUBECONFIG") or Path(path).exists() or context
    try:
        if not own and settings.get("KUBERNETES_SERVICE_HOST"):
            config.load_incluster_config(found)
            return found, None, _OWN_NAMESPACE.read_text().strip()
        # Of several files kubectl heeds the first one's context, and the client the last one's.
        files = config.kube_config.KubeConfigMerger(path).config_files.values()
        context = context or next(filter(None, (f.get("current-context") for f in files)), None)
        config.load_kube_config(path, context, found)
    except Exception as error:  # The client lets YAML's and every other error through.
        cause = str(error) if isinstance(error, config.ConfigException) else type(error).__name__
        message = f"The cluster's credentials cannot be read from {path}: {one_line(cause, 200)}"
        raise LightsageError(
            "no_cluster", message, f"Check KUBECONFIG and {PREFIX}CONTEXT."
        ) from None
    chosen = next(c for file in files for c in file.get("contexts") or () if c["name"] == context)
    return found, context, chosen["context"].get("namespace") or "default"


class Cluster:
    def __init__(self, settings: Settings) -> None:
        accept_plain_authorities()
        self.pods = read_pod_settings(settings)
        self._settings = settings
        # Or each thread that finds the token old would run the login plugin.
        self._logging_in = threading.Lock()
        self._next_login = 0.0
        self.context = settings.get(f"{PREFIX}CONTEXT")
        """Kept from the first login, since the user may point kubectl elsewhere meanwhile."""
        self.namespace = self._log_in()
        self.address: str = self._config.host
        websocket.setdefaulttimeout(_REQUEST_SECONDS)

    def _log_in(self) -> str:
        """Returns the namespace."""
        self._next_login = time.monotonic() + _LOGIN_PAUSE
        found, self.context, namespace = _load(self._settings, self.context)
        found.retries, found.connection_pool_maxsize = False, _CONNECTIONS
        if login := found.proxy and urllib3.util.parse_url(found.proxy).auth:
            found.proxy_headers = urllib3.make_headers(proxy_basic_auth=unquote(login))
        self._config, self._client = found, ApiClient(found)
        return self._settings.get(f"{PREFIX}NAMESPACE") or namespace

    def path(self, resource: str) -> str:
        """Of a resource in our namespace, unless it is a whole path."""
        group = "apis/networking.k8s.io" if resource.startswith("networkpolicies") else "api"
        own = f"/{group}/v1/namespaces/{self.namespace}/{resource}"
        return resource if resource.startswith("/") else own

    def _request(self, method: str, resource: str, query: Json) -> tuple[str, dict[str, str]]:
        """Its address, and its headers with fresh credentials."""
        with self._logging_in:
            _, url, headers, *_ = self._client.param_serialize(
                method,
                self.path(resource),
                query_params=list(query.items()),
                header_params={"Accept": "application/json", "Content-Type": "application/json"},
                auth_settings=["BearerToken"],
                collection_formats={"command": "multi"},
            )
        return url, headers

    def _logged_in[T](self, request: Callable[[], T]) -> T:
        """A token or a certificate may end before it said that it would."""
        used = self._client
        try:
            with self._explained():
                answer = request()
        except ApiError as error:
            if not (error.needs_login and self._replace(used)):
                raise
            with self._explained():
                answer = request()
        self._next_login = 0
        return answer

    def _replace(self, refused: ApiClient) -> bool:
        with self._logging_in, suppress(LightsageError):
            if self._client is refused and time.monotonic() >= self._next_login:
                self._log_in()
        return self._client is not refused

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except websocket.WebSocketBadStatusException as error:
            body, headers = error.resp_body or b"", error.resp_headers or {}
            raise self._refusal(error.status_code, body, headers) from None
        except _BROKEN as error:
            cause = error.__cause__ or error
            raise ApiError(
                self.address, 0, getattr(cause, "strerror", None) or str(cause)
            ) from None

    def _refusal(self, status: int, body: bytes | str, headers: Any) -> ApiError:
        try:
            cause = str(json.loads(body)["message"])
        except ValueError, LookupError, TypeError:
            cause = f"HTTP {status}"
        return ApiError(self.address, status, cause, retry_after(headers))

    def _open(self, method: str, resource: str, body: Json | None, query: Json) -> Any:
        url, headers = self._request(method, resource, query)
        seconds = _REQUEST_SECONDS, _REQUEST_SECONDS + query.get("timeoutSeconds", 0)
        response = self._client.call_api(method, url, headers, body, None, seconds).response
        if response.status >= 300:
            raise self._refusal(response.status, response.data, response.headers)
        return response

    def call(self, method: str, resource: str, body: Json | None = None, /, **query: Any) -> Json:
        data = self._logged_in(lambda: self._open(method, resource, body, query).data)
        try:
            return dict(json.loads(data))
        except ValueError, TypeError:
            raise ApiError(self.address, 0, "its answer is not Kubernetes'") from None

    def watch(self, resource: str, **query: Any) -> Iterator[Json]:
        query |= {"watch": "true", "timeoutSeconds": _WATCH_SECONDS}
        response = self._logged_in(lambda: self._open("GET", resource, None, query))
        with self._explained(), closing(response):
            yield from map(json.loads, response)

    def execute(self, pod: str, container: str, command: list[str]) -> websocket.WebSocket:
        """Returns once the command has written its first byte, which is dropped."""
        query = {"container": container, "command": command, "stdin": "true", "stdout": "true"}

        def connect() -> Any:
            url, headers = self._request("GET", f"pods/{pod}/exec", query)
            return create_websocket(self._config, get_websocket_url(url), headers)

        opened: websocket.WebSocket = self._logged_in(connect)
        with self._explained():
            while len(first := opened.recv_data()[1]) == 1:  # An empty message on a channel.
                pass
        if first[:1] != b"\1":
            opened.shutdown()
            raise self._refusal(502, first[1:], {})
        return opened


def patiently[T](
    request: Callable[[], T], seconds: float, give_up: Callable[[], bool] = lambda: False
) -> T:
    """Outlasts throttling, and a restart of the API server."""
    deadline, pause = time.monotonic() + seconds, 0.1
    while True:
        try:
            return request()
        except ApiError as error:
            if not error.is_passing or time.monotonic() > deadline:
                raise
            pause = min(2 * pause, 3)
            until = time.monotonic() + min(error.pause or pause, 30) * random.uniform(1, 1.5)
        while time.monotonic() < min(until, deadline):
            if give_up():
                raise CancelledError
            time.sleep(0.05)
